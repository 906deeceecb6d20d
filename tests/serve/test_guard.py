import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from raysst.serve.guard import Guard


@pytest.fixture
def status(monkeypatch):
    def of(headers, path="/", token="", no_token=False):
        monkeypatch.setenv("RAYSST_TOKEN", token)
        app = FastAPI()
        app.get("/")(lambda: "private")
        app.add_middleware(Guard.for_host("127.0.0.1", no_token).around, public=["/docs"])
        with TestClient(app, "http://localhost:8000") as client:
            return client.get(path, headers=headers).status_code

    return of


@pytest.mark.parametrize("host", ["localhost", "LocalHost:9", "127.0.0.1:8000", "[::1]:8000"])
def test_with_no_token_this_machine_and_its_own_page_are_answered(host, status):
    assert status({"Host": host}) == 200
    assert status({"Host": host, "Origin": f"http://{host.lower()}"}) == 200


@pytest.mark.parametrize(
    "host", ["site.example:8000", "localhost.example", "127.0.0.1.example", "0.0.0.0", "[", ""]
)
def test_with_no_token_a_foreign_host_is_refused(host, status):
    assert status({"Host": host}) == status({"Host": host}, "/docs") == 403
    assert status({"Host": host}, no_token=True) == 200


@pytest.mark.parametrize("origin", ["https://site.example", "http://localhost:3000", "null"])
def test_with_no_token_another_sites_page_is_refused(origin, status):
    assert status({"Origin": origin}) == status({"Origin": origin}, no_token=True) == 403


def test_a_token_is_needed_for_all_but_public_paths_and_is_enough(status):
    proxied = {"Host": "site.example", "Origin": "https://app.example"}
    assert status(proxied | {"Authorization": "bearer s3cret"}, token="s3cret") == 200
    assert status({"Authorization": "Bearer other"}, token="s3cret") == 401
    assert status({}, token="s3cret", no_token=True) == 401
    assert status(proxied, "/docs", token="s3cret") == 200
