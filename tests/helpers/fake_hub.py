"""As much of the Hugging Face Hub as its real client needs to push and pull, on loopback."""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_test"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # name: {"private": ..., "gated": ..., "main": commit, commit: {path: bytes}}
        self.large_files = {}
        self.requests = []
        self.cut_short = False

    def commit(self, repo, files):
        revisions = self.repos[repo]
        commit = hashlib.sha1(str(len(revisions)).encode() + repo.encode()).hexdigest()
        revisions[commit] = revisions.get(revisions.get("main"), {}) | files
        revisions["main"] = commit
        return commit

    def files(self, repo):
        return self.repos[repo][self.repos[repo]["main"]]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, body, status=200, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if self.server.cut_short and len(data) > 100_000 else data)

    def refuse(self, status, code):
        self.reply({"error": code}, status, {"X-Error-Code": code})

    def handle_any(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        match path.strip("/").split("/"):
            case [org, name, "resolve", revision, file]:
                self.download(hub.repos.get(f"{org}/{name}"), revision, file, known)
            case ["large", oid]:
                hub.large_files[oid] = body
                self.reply({})
            case _ if not known:
                self.reply({"error": "Invalid username or password."}, 401)
            case ["api", "repos", "create"]:
                ask = json.loads(body)
                repo = f"{ask.get('organization') or 'me'}/{ask['name']}"
                status = 409 if repo in hub.repos else 200
                hub.repos.setdefault(repo, {"private": bool(ask.get("private")) or ask.get("visibility") == "private"})
                self.reply({"url": f"{hub.url}/{repo}"}, status)
            case ["api", "validate-yaml"]:
                self.reply({})
            case ["api", "models", org, name, "preupload", _]:
                names = [file["path"] for file in json.loads(body)["files"]]
                modes = {name: "lfs" if name.endswith(".safetensors") else "regular" for name in names}
                self.reply({"files": [{"path": n, "uploadMode": m, "shouldIgnore": False} for n, m in modes.items()]})
            case [org, name, "info", "lfs", "objects", "batch"]:
                objects = json.loads(body)["objects"]
                upload = [o | {"actions": {"upload": {"href": f"{hub.url}/large/{o['oid']}"}}} for o in objects]
                self.reply({"transfer": "basic", "objects": upload})
            case ["api", "models", org, name, "commit", _]:
                values = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] != "header"]
                files = {
                    v["path"]: hub.large_files[v["oid"]] if "oid" in v else base64.b64decode(v["content"])
                    for v in values
                }
                commit = hub.commit(f"{org}/{name}", files)
                self.reply({"commitOid": commit, "commitUrl": f"{hub.url}/{org}/{name}/commit/{commit}"})
            case ["api", "models", org, name]:
                self.reply({"id": f"{org}/{name}", "private": hub.repos[f"{org}/{name}"]["private"]})
            case _:
                self.reply({}, 404)

    def download(self, repo, revision, file, known):
        if repo is None or (repo.get("private") and not known):
            return self.refuse(401, "RepoNotFound")
        if repo.get("gated"):
            return self.refuse(403, "GatedRepo")
        commit = repo["main"] if revision == "main" else revision
        if commit not in repo:
            return self.refuse(404, "RevisionNotFound")
        if file not in repo[commit]:
            return self.refuse(404, "EntryNotFound")
        data = repo[commit][file]
        self.reply(data, headers={"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(data).hexdigest()}"'})

    do_GET = do_HEAD = do_POST = do_PUT = handle_any
