"""Many runs: expand a study file, dispatch its runs, compare its arms."""
