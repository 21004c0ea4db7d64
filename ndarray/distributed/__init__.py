"""Collectives among processes that have a GPU each, on NCCL. They need the extra `nccl`."""

from ndarray._base.public import publish as _publish
from ndarray.cuda._nvidia.nccl import unique_id
from ndarray.distributed._collectives import Communicator

__all__ = ["Communicator", "unique_id"]

_publish(globals())
