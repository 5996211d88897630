"""Takes each order's job from the delay queue when it is due, and cancels the order if it is unpaid."""

import logging
import os
import random
import time

import grpc
from google.protobuf.duration_pb2 import Duration

from shop.v1 import back_office_pb2, back_office_pb2_grpc, orders_pb2
from weft.config.v1 import config_pb2, config_pb2_grpc
from weft.discovery.v1 import discovery_pb2, discovery_pb2_grpc
from weft.queue.v1 import job_pb2, queue_pb2, queue_pb2_grpc

TIMEOUT = 30
WAIT_FOR_JOBS = Duration(seconds=20)

log = logging.getLogger(__name__)


class Canceller:
    def __init__(self, mesh: grpc.Channel) -> None:
        self.discovery = discovery_pb2_grpc.DiscoveryServiceStub(mesh)
        self.queue = queue_pb2_grpc.DelayQueueServiceStub(mesh)
        request = config_pb2.GetConfigRequest(application="canceller")
        config = config_pb2_grpc.ConfigServiceStub(mesh).GetConfig(request, timeout=TIMEOUT)
        self.topic = config.properties["expiry_topic"]

    def run(self) -> None:
        request = queue_pb2.PopRequest(topic=self.topic, count=10, wait=WAIT_FOR_JOBS)
        while True:
            try:
                for job in self.queue.Pop(request, timeout=TIMEOUT).jobs:
                    self.handle(job)
            except grpc.RpcError as error:
                # A job that was neither finished nor failed comes again when its time to run is over.
                log.warning("could not use the queue: %s", error.details())
                time.sleep(1)

    def handle(self, job: job_pb2.Job) -> None:
        try:
            order = self.expire(job.body)
        except (grpc.RpcError, LookupError) as error:
            log.warning("could not expire order %s: %s", job.body, error)
            self.queue.Fail(queue_pb2.FailRequest(receipts=[job.receipt], reason=str(error)), timeout=TIMEOUT)
            return
        self.queue.Finish(queue_pb2.FinishRequest(receipts=[job.receipt]), timeout=TIMEOUT)
        if order.state == orders_pb2.STATE_PAID:
            log.info("order %s is paid, and stays", order.id)
        else:
            log.info("order %s was not paid, and is cancelled", order.id)

    def expire(self, order_id: str) -> orders_pb2.Order:
        """Safe to repeat, as it must be: a job can be delivered twice."""
        found = self.discovery.Resolve(discovery_pb2.ResolveRequest(service="orders"), timeout=TIMEOUT)
        if not found.instances:
            raise LookupError("no instance of orders is serving")
        with grpc.insecure_channel(random.choice(found.instances).address) as channel:
            back_office = back_office_pb2_grpc.BackOfficeServiceStub(channel)
            request = back_office_pb2.ExpireOrderRequest(id=order_id)
            return back_office.ExpireOrder(request, timeout=TIMEOUT).order


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with grpc.insecure_channel(os.environ.get("WEFT_MESH", "127.0.0.1:7400")) as mesh:
        Canceller(mesh).run()
