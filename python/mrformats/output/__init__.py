"""Writing: `base` is the job protocol, `writers` make files, a `committer` publishes them."""
