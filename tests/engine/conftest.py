from types import SimpleNamespace

import pytest
import ray
from ray.cluster_utils import Cluster

from raysst.engine.actors import kept_actors
from raysst.engine.session import environment, loopback
from tests.mlflow_server import tracking
from tests.runner import free_port

NODE = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 200 << 20}


@pytest.fixture(scope="package")
def cluster():
    """A head with no CPU to offer and two workers with one each, all on loopback."""
    port = free_port()
    with loopback() as home, environment({"HOME": home}):
        head = {"num_cpus": 0, "include_dashboard": True, "dashboard_port": port}
        head["dashboard_agent_listen_port"] = free_port()  # another test's head may have the usual
        nodes = Cluster(initialize_head=True, head_node_args=NODE | head)
        try:
            workers = [nodes.add_node(**NODE) for _ in range(2)]
            ray.init(address=nodes.address, log_to_driver=False)

            def replace_worker():
                nodes.remove_node(workers.pop(0), allow_graceful=False)
                workers.append(nodes.add_node(**NODE))

            yield SimpleNamespace(
                address=nodes.address,
                dashboard=f"http://127.0.0.1:{port}",
                home=home,
                add=lambda **resources: nodes.add_node(**NODE | resources),
                remove=nodes.remove_node,
                replace_worker=replace_worker,
            )
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """MLflow's."""
    with tracking(folder := tmp_path_factory.mktemp("mlflow")) as client:
        client.folder = folder
        yield client


@pytest.fixture(scope="module")
def warm(cluster):
    """A file's runs share their actors."""
    with kept_actors() as actors:
        yield actors


@pytest.fixture
def actor(cluster):
    """Find a live actor of any run by its name, less that of its encoder."""

    def find(name):
        listed = ray.util.list_named_actors(all_namespaces=True)
        [found] = [entry for entry in listed if f"{entry['name']}-".startswith(f"{name}-")]
        return ray.get_actor(**found)

    return find
