"""A writer whose job commits when the block ends."""

from contextlib import contextmanager


@contextmanager
def job_writer(output):
    committer = output.get_output_committer()
    committer.setup_job()
    with output.get_record_writer(0) as writer:
        yield writer
    committer.commit_task(0)
    committer.commit_job()
