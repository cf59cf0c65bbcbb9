"""The public formats. Each chooses a source or an output, and adds little to it."""
