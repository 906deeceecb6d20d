import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import ray
import requests

from tests import topics
from tests.runner import free_port, serving


def test_ray_serve_replaces_a_killed_replica_and_no_answer_is_wrong(cluster, finished):
    run, texts = finished["rst"], topics.table(40, 5)["text"].tolist()
    expected = dict(zip(texts, run.predict(texts), strict=True))

    def answered(text):
        with suppress(requests.RequestException):
            if (answer := requests.post(server.url, json={"inputs": text}, timeout=60)).ok:
                assert answer.json()[0][0]["label"] == expected[text]
                return True
        return False

    def replicas():
        named = ray.util.list_named_actors(all_namespaces=True)
        return [entry for entry in named if entry["name"].startswith("SERVE_REPLICA")]

    flags = f"--port={free_port()}", f"--address={cluster.address}"
    with serving(run.path, *flags) as server, ThreadPoolExecutor(8) as threads:
        assert all(threads.map(answered, texts))
        assert requests.post(server.url, json={"inputs": 1}).status_code == 400
        foreign = requests.post(server.url, json={"inputs": "a"}, headers={"Host": "site.example"})
        assert foreign.status_code == 403
        batch = {"inputs": [texts[0] * 20] * 256}
        sent = threads.map(lambda _: requests.post(server.url, json=batch), range(8))
        assert [len(answer.json()) for answer in sent] == [256] * 8
        [first], under_way = replicas(), threads.map(answered, texts * 5)
        ray.kill(ray.get_actor(**first))
        list(under_way)
        deadline = time.monotonic() + 120
        while not all(list(threads.map(answered, texts))):
            assert time.monotonic() < deadline
        assert first not in replicas()
    assert (server.returncode, replicas()) == (0, [])
