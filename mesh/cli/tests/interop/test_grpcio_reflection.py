"""Two grpcio servers whose different protos are both named service.proto and common.proto."""

import pytest
from google.protobuf import json_format
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from harness import PATIENCE, Weft, call, connect, described, free_port, listed

REQUESTS = {
    "orders.Orders": {"lines": [{"product": "tea"}]},
    "stock.Stock": {"place": {"aisle": 7}},
}


@pytest.fixture(scope="module")
def gateway(module_processes, server_command):
    weft = Weft(module_processes)
    for name in ("orders", "stock"):
        port = free_port()
        weft.start("run", name, "--port", port, "--expose", "--", *server_command(name, port))
    for service in REQUESTS:
        weft.wait_for_route(service)
    return weft.gateway


def test_grpcurl_lists_the_methods_of_both(gateway):
    assert "orders.Orders.BidiStream" in listed(gateway, "orders.Orders")
    assert listed(gateway, "stock.Stock") == {"stock.Stock.Unary"}


def test_grpcurl_describes_both_in_one_run(gateway):
    description = described(gateway)
    assert "rpc Unary ( .orders.Order ) returns ( .orders.Order );" in description
    assert "rpc Unary ( .stock.Item ) returns ( .stock.Item );" in description


def test_grpcurl_describes_the_imports_of_both(gateway):
    assert "string product = 1;" in described(gateway, "orders.Line")
    assert "uint32 aisle = 1;" in described(gateway, "stock.Place")


@pytest.mark.parametrize("service", REQUESTS)
def test_grpcurl_calls_both(gateway, service):
    assert call(gateway, f"{service}/Unary", REQUESTS[service]) == [REQUESTS[service]]


@pytest.mark.parametrize("services", [sorted(REQUESTS), sorted(REQUESTS, reverse=True)], ids=", ".join)
def test_grpcio_loads_both_into_one_pool_and_calls_them(gateway, services):
    with connect(gateway) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert set(database.get_services()) >= set(services)
        pool = DescriptorPool(database)
        for service in services:
            message = GetMessageClass(pool.FindServiceByName(service).methods_by_name["Unary"].input_type)
            invoke = channel.unary_unary(f"/{service}/Unary", message.SerializeToString, message.FromString)
            request = json_format.ParseDict(REQUESTS[service], message())
            assert invoke(request, timeout=PATIENCE) == request


def test_grpcio_loads_all_that_the_gateway_lists(gateway):
    with connect(gateway) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(database)
        for service in database.get_services():
            assert pool.FindServiceByName(service).methods
