"""Every feature through every interface, beside its fastest peer, on data not tuned to."""
