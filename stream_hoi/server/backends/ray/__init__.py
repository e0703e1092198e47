"""The Ray backend. `worker` runs on the cluster, and the rest in the front end."""
