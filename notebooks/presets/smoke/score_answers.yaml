baseline: Vanilla
