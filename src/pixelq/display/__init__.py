"""Shows progress and results where the user is: in a terminal, a pipe or a notebook's cell."""
