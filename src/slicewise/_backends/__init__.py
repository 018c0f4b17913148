"""The few primitives on which every algorithm stands."""
