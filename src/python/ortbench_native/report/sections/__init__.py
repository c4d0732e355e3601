"""The parts that every format shows. A kind's view is found by name, as `tune.TuneView` is."""
