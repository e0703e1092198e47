"""What can be trained: each task builds one kind of head, and gives its losses and its scorer."""
