"""Runs the tasks of `samples` in pipelines.ts on HyperQueue: hq-samples.py SAMPLES true|touch."""
import os
import sys

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

samples, writes_files = int(sys.argv[1]), sys.argv[2] == "touch"


def bash(path):
    return ["bash", "-c", f'touch "{path}"' if writes_files else f': "{path}"']


job, last_steps = Job(), []
for sample in range(1, samples + 1):
    needs = []
    for step in "abc":
        needs = [job.program(bash(f"{step}/{sample}"), deps=needs)]
    last_steps += needs
job.program(bash("all"), deps=last_steps)

for step in "abc":
    os.mkdir(step)
with LocalCluster(worker_config=WorkerConfig(cores=len(os.sched_getaffinity(0)))) as cluster:
    client = cluster.client()
    # This raises an error if any task fails.
    client.wait_for_jobs([client.submit(job)])
