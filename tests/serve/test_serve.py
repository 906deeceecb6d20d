import json
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import requests
from fastapi.testclient import TestClient
from huggingface_hub import InferenceClient
from scipy.special import expit, softmax

import raysst
from raysst.core.storage import StoragePath
from raysst.predict.predictor import Predictor
from raysst.runs.saved import SavedModel
from raysst.serve.answers import Batcher
from raysst.serve.app import app_for
from raysst.serve.guard import Guard
from tests import topics
from tests.runner import serving

TEXTS = topics.table(48, 5)["text"].tolist()


def opened(run):
    return SavedModel.open(StoragePath.of(run.path))


def client_of(saved, **queue):
    return TestClient(app_for(Batcher(saved.predictor, **queue), Guard()), "http://localhost")


def by_class(rows, labels):
    return [[{score["label"]: score["score"] for score in row}[k] for k in labels] for row in rows]


@pytest.fixture(scope="module")
def client(finished):
    with client_of(opened(finished["rst"])) as client:
        yield client


def test_hugging_faces_client_works_with_a_token_and_sigterm_lets_a_request_finish(
    finished, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)  # it bars loopback too
    run = finished["rst"]
    with serving(run.path, "--port=0", env=os.environ | {"RAYSST_TOKEN": "s3cret"}) as server:
        assert server.url.startswith("http://127.0.0.1:")
        first, _ = InferenceClient(server.url, token="s3cret").text_classification(
            TEXTS[0], top_k=2
        )
        assert first.label == run.predict(TEXTS)[0]
        assert first.score == pytest.approx(run.predict_proba(TEXTS)[0].max(), abs=1e-5)
        wrong = {"Authorization": "Bearer other"}
        assert requests.post(server.url, json={"inputs": "a"}, headers=wrong).status_code == 401
        assert requests.get(f"{server.url}/metrics").status_code == 401
        assert requests.get(f"{server.url}/health").ok

        body = json.dumps({"inputs": TEXTS}).encode()
        head = f"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n"
        head += "Authorization: Bearer s3cret\r\nExpect: 100-continue\r\n\r\n"
        with socket.create_connection(("127.0.0.1", int(server.url.split(":")[2]))) as link:
            link.sendall(head.encode())
            assert b"100 Continue" in link.recv(100)
            server.terminate()
            time.sleep(0.5)
            link.sendall(body)
            assert link.makefile("rb").read().count(b'"label"') == 3 * len(TEXTS)
        assert (server.stdout.read(), server.wait()) == ("", 0)


def test_an_open_host_needs_a_token_and_a_port_must_be_free(finished, cli, monkeypatch):
    monkeypatch.delenv("RAYSST_TOKEN", raising=False)
    for host in ("0.0.0.0", "::", "", "example.org"):
        refused = cli("serve", finished["rst"].path, "--host", host)
        assert refused.code == 2 and "RAYSST_TOKEN" in refused.err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("serve", finished["rst"].path, "--port", taken.getsockname()[1]).err


def test_parameters_give_what_predict_gives_and_the_metrics_count_it(finished, client):
    run, texts = finished["rst"], [*TEXTS[:15], "bread goal train"]
    asked = {"precision": 0.9, "unfamiliar": True, "explain": True}
    firsts = [
        row[0] for row in client.post("/", json={"inputs": texts, "parameters": asked}).json()
    ]
    labels = [first["label"] for first in firsts]
    assert labels == run.predict(texts, precision=0.9) and 0 < labels.count("") < 16
    assert [first["because"] for first in firsts] == run.explain(texts)
    assert [first["unfamiliar"] for first in firsts] == pytest.approx(
        run.unfamiliar(texts), abs=1e-3
    )
    metrics = client.get("/metrics").text
    assert f'raysst_rows_total{{answered="false"}} {labels.count("")}' in metrics
    assert f'raysst_predictions_total{{label="food"}} {labels.count("food")}' in metrics
    assert "explain" in json.dumps(client.get("/openapi.json").json()["paths"]["/"])


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "Invalid JSON"),
        (b"\xff\xfe", 400, "Invalid JSON"),
        (b'{"inputs": "\\ud800"}', 400, "Invalid JSON"),
        (b'{"inputs": ' + b"[" * 5000, 400, "Invalid JSON"),
        (b'{"inputs": NaN}', 400, "must be a text"),
        ({"text": "a"}, 400, "inputs: Field required"),
        ({"inputs": []}, 400, "empty list"),
        ({"inputs": ["a", " "]}, 400, "inputs[1] has an empty text"),
        ({"inputs": [["a", "b"]]}, 400, "must be a text"),
        ({"inputs": {"text": "a", "text_pair": "b"}}, 400, "single texts"),
        ({"inputs": {"body": "a"}}, 400, 'lacks "text"'),
        ({"inputs": {"text": 1}}, 400, "not a text"),
        ({"inputs": "a", "parameters": {"precision": 95}}, 400, "parameters.precision"),
        ({"inputs": "a", "parameters": {"explian": True}}, 400, "parameters.explian"),
        ({"inputs": "a", "parameters": {"function_to_apply": "tanh"}}, 400, "softmax"),
        ({"inputs": "a", "parameters": {"max_length": 4}}, 400, "parameters.max_length"),
        ({"inputs": "a", "precision": 0.9}, 400, 'top level has "precision"'),
        ({"inputs": "a", "params": {"precision": 0.9}}, 400, "params: Extra"),
        ({"inputs": "a", "options": {"precision": 0.9}}, 400, 'options has "precision"'),
        ({"inputs": [{"text": "a", "precision": 0.9}]}, 400, 'inputs[0] has "precision"'),
        ({"inputs": {"text": "a", "parameters": {}}}, 400, 'inputs has "parameters"'),
        ({"inputs": ["a"] * 257}, 413, "256 rows"),
        ({"inputs": ["a"] * 17, "parameters": {"explain": True}}, 413, "16 rows"),
        ({"inputs": "a" * 10**6}, 413, "bytes"),
        (iter([b" " * 10**5] * 11), 413, "bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_cause(body, status, cause, client):
    answer = client.post("/", **{"json" if isinstance(body, dict) else "content": body})
    assert answer.status_code == status and cause in answer.json()["error"]


def test_a_parameter_in_the_url_is_refused(client):
    assert "URL" in client.post("/?precision=0.9", json={"inputs": "a"}).json()["error"]
    assert 'raysst_requests_total{status="400"}' in client.get("/metrics").text


def test_hugging_faces_parameters_do_what_they_do_there(finished, client):
    def asked(**parameters):
        body = {"inputs": TEXTS * 2, "parameters": parameters, "options": {"wait_for_model": True}}
        return client.post("/", json=body).json()

    labels, plain = finished["rst"].labels, asked()
    probabilities = finished["rst"].predict_proba(TEXTS * 2)
    np.testing.assert_allclose(by_class(plain, labels), probabilities, atol=1e-5)
    assert asked(truncation=True, padding=True, max_length=512, return_all_scores=True) == plain
    assert asked(function_to_apply="softmax") == asked(return_all_scores=False, top_k=None) == plain
    assert asked(return_all_scores=False) == [row[:1] for row in plain]
    logits, sigmoids = (by_class(asked(function_to_apply=f), labels) for f in ("none", "sigmoid"))
    np.testing.assert_allclose(softmax(logits, 1), probabilities, atol=1e-5)
    np.testing.assert_allclose(expit(logits), sigmoids, atol=1e-5)


def test_waiting_requests_share_a_batch_and_a_full_queue_refuses_at_once(finished, monkeypatch):
    run, held, sizes, real = finished["rst"], threading.Event(), [], Predictor.predict
    expected = run.predict_proba(TEXTS)
    client = client_of(opened(run), most_waiting=len(TEXTS) - 1)

    def predict(self, texts, *more):
        held.wait(60)
        sizes.append(len(texts))
        return real(self, texts, *more)

    def ask(text):
        answer = client.post("/", json={"inputs": text})
        held.set()  # nothing but a refusal can come before
        return answer

    monkeypatch.setattr(Predictor, "predict", predict)
    with client, ThreadPoolExecutor(len(TEXTS)) as threads:
        found = list(threads.map(ask, TEXTS))
    fine = np.array([answer.status_code != 503 for answer in found])
    assert fine.sum() == sum(sizes) == len(TEXTS) - 1 and len(sizes) <= 2
    rows = [answer.json()[0] for answer in found if answer.status_code == 200]
    np.testing.assert_allclose(by_class(rows, run.labels), expected[fine], atol=1e-5)


def test_pairs_are_objects_or_lists(finished):
    saved = opened(finished["rst"])
    saved = replace(saved, predictor=replace(saved.predictor, pairs=True))
    pair, expected = TEXTS[:2], saved.predictor.predict(TEXTS[:1], TEXTS[1:2])
    with client_of(saved) as client:
        inputs = [pair, dict(zip(("text", "text_pair"), pair, strict=True))]
        found = by_class(client.post("/", json={"inputs": inputs}).json(), finished["rst"].labels)
        assert "a pair" in client.post("/", json={"inputs": pair}).json()["error"]
    np.testing.assert_allclose(found, expected.repeat(2, 0), atol=1e-5)


def test_several_columns_and_labels_are_read_as_predict_reads_them(given, tmp_path):
    def tickets(rows, seed):
        table = topics.paired(topics.tagged(rows, seed))
        return table.rename(columns={"text": "subject", "text_pair": "body"})

    tables = {"labeled": tickets(60, 0), "unlabeled": tickets(90, 1), "test": None}
    arguments = given("rst", frozen=True, text_column=["subject", "body"], **tables)
    run, rows = raysst.rst(out=tmp_path, **arguments), tickets(6, 2)
    rows.loc[0, "subject"], rows.loc[1, "body"] = "", " bread\n\n\nsoup "
    letters = [f"{text}\n\n{'soup ' * 200}\n\n{'goal ' * 200}" for text in rows["body"]]
    forms = letters, rows[["subject", "body"]].to_numpy().tolist(), [{"text": k} for k in letters]
    with client_of(opened(run)) as client:
        for form in forms:
            served = by_class(client.post("/", json={"inputs": form}).json(), run.labels)
            np.testing.assert_allclose(served, run.predict_proba(form), atol=1e-5)
        found = client.post("/", json={"inputs": rows.to_dict("records")}).json()
        assert '"body"' in client.post("/", json={"inputs": {"subject": "a"}}).json()["error"]
    assert [row[0]["predicted"] for row in found] == run.predict(rows)
    np.testing.assert_allclose(by_class(found, run.labels), run.predict_proba(rows), atol=1e-5)
    named = run.predict_proba(rows.assign(letter=letters), text_column="letter")
    np.testing.assert_allclose(named, run.predict_proba(letters), atol=1e-5)
