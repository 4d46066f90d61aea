"""The parts of the default model: a curve, a family, and any effects that rows share."""
