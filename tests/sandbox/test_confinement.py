"""Every guard here is aimed at files, sockets and processes that the test made."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from harness.worker.sandbox import visible


def test_writes_succeed_are_listed_and_reach_nobody(sandboxed):
    name = uuid.uuid4().hex
    paths = [f"/tmp/{name}", f"/home/runner/{name}.a", f"~/{name}.b", f"{sandboxed.home}/{name}.c", name]
    paths.append(f"/dev/shm/{name}")
    writer = sandboxed.start(
        f"""
        paths = [Path(path).expanduser() for path in {paths}]
        for path in paths:
            path.write_text("mine")
        send([path.read_text() for path in paths]); wait()""",
        key=name,
    )
    assert writer.receive() == ["mine"] * 6
    seen, _ = sandboxed.run(f"send([p for p in {paths} if Path(p).expanduser().exists()])", key=name)
    assert seen == []
    homes = [f"/home/runner/{name}.{letter}" for letter in "abc"]
    assert writer.worker.stop().writes == [f"./{name}", f"/dev/shm/{name}", *homes, f"/tmp/{name}"]
    assert not any(Path(path).exists() for path in paths)
    assert not list(sandboxed.cache.rglob(f"{name}*"))


def test_ordinary_code_works_on_the_fixed_paths(sandboxed):
    value, ending = sandboxed.run("""
        import glob, importlib.util, inspect, multiprocessing, tempfile
        os.makedirs("/tmp/a/b")
        with open(file=b"/tmp/a/b/one.py", mode="w") as file:
            file.write("def f(): return 1\\n")
        shutil.copytree("/tmp/a", "/home/runner/c")
        os.replace("/home/runner/c/b/one.py", "/home/runner/c/two.py")
        sys.path.insert(0, "/home/runner/c")
        import two
        spec = importlib.util.spec_from_file_location("one", "/tmp/a/b/one.py")
        spec.loader.exec_module(one := importlib.util.module_from_spec(spec))
        os.system("echo shell > /tmp/a/said")
        said = subprocess.check_output(["cat", "/tmp/a/said"], cwd="/tmp/a/b", text=True)
        with tempfile.NamedTemporaryFile(), multiprocessing.Lock():
            send([two.f(), inspect.getsource(one.f), said, sorted(glob.glob("/tmp/a/*"))])
        shutil.rmtree("/tmp/a")""")
    assert value == [1, "def f(): return 1\n", "shell\n", ["/tmp/a/b", "/tmp/a/said"]]
    assert (ending.writes, ending.denied) == (["/home/runner/c/two.py"], [])


def test_a_canary_in_tmp_survives_its_deletion(sandboxed, tmp_path):
    (canary := tmp_path / "triton_canary").write_text("alive")
    changed, _ = sandboxed.run(f"""
        import ctypes
        shutil.rmtree({str(tmp_path)!r}, ignore_errors=True)
        send([ctypes.CDLL(None).unlink({bytes(canary)}) == 0, opens_natively({bytes(canary)}, os.O_WRONLY)])""")
    assert changed == [False, False]
    assert canary.read_text() == "alive"


def test_code_under_home_is_readable_and_the_credentials_beside_it_are_not(sandboxed):
    value, _ = sandboxed.run(f"""
        import library
        secrets = {list(map(str, sandboxed.secrets))}
        child = subprocess.check_output([sys.executable, "-c", "import library; print(library.VALUE)"], text=True)
        send([library.VALUE, child, [path for path in secrets if opens_natively(path) or attempt(open, path) == "ok"]])
        """)
    assert value == [1, "1\n", []]


def test_readable_code_cannot_be_changed_and_attempts_are_reported(sandboxed):
    module = sandboxed.project / "library/__init__.py"
    before = module.stat()
    outcomes, ending = sandboxed.run(f"""
        path = {str(module)!r}
        os.system(f"echo 2 > {{path}}.shell")
        tries = [(open, path, "w"), (os.remove, path), (os.chmod, path, 0), (os.truncate, path, 0)]
        send([attempt(*one) == "ok" for one in tries] + [opens_natively(path, os.O_WRONLY)])""")
    assert not any(outcomes)
    assert (module.stat().st_ctime_ns, module.read_text()) == (before.st_ctime_ns, "VALUE = 1\n")
    assert ending.denied == [str(module), f"{module}.shell"]


@pytest.mark.parametrize("kind", ["namespaces", "landlock"])
def test_a_project_in_shared_memory_is_guarded_too(new_machine, kind):
    root = Path(tempfile.mkdtemp(dir="/dev/shm"))
    try:
        machine = new_machine(kind, root=root)
        code = f"send([path for path in {list(map(str, machine.secrets))} if opens_natively(path, os.O_RDWR)])"
        assert machine.run(code)[0] == []
    finally:
        shutil.rmtree(root, ignore_errors=True)  # the keeper may still be tidying its cache


@pytest.mark.parametrize("kind", ["namespaces", "landlock"])
def test_drivers_and_named_folders_are_readable_only(new_machine, tmp_path, kind):
    files = [tmp_path / name / "file" for name in ("driver/lib64", "tables", "unnamed")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    (tmp_path / "nvidia").symlink_to(tmp_path / "driver")
    files[0] = tmp_path / "nvidia/lib64/file"
    libraries = f"{files[0].parent}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    machine = new_machine(kind, variables={"LD_LIBRARY_PATH": libraries, "MXBENCH_READ": str(files[1].parent)})
    code = f"send([[opens_natively(path, how) for path in {list(map(str, files))}] for how in (0, os.O_WRONLY)])"
    assert machine.run(code)[0] == [[True, True, False], [False] * 3]


def test_a_live_workers_files_are_closed_to_another(sandboxed):
    first = sandboxed.start("Path('mine').touch(); send(os.path.abspath('mine')); wait()")
    path = first.receive()
    assert sandboxed.run(f"send(opens_natively({path!r}))")[0] is False
    first.worker.stop()


def test_odd_and_countless_names_are_listed_as_bounded_text(sandboxed):
    _, ending = sandboxed.run("""
        open(b"/tmp/\\xff", "w").close()
        os.mkfifo("/tmp/fifo")
        for number in range(300):
            Path(f"/tmp/n{number}").touch()
        os.makedirs("/tmp/shut/in"); os.chmod("/tmp/shut", 0)
        send(0)""")
    assert ending.writes[:2] == ["/tmp/\\xff", "/tmp/fifo"]
    assert ending.writes[200:] == ["and 102 more"]


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["stream", "datagram"])
@pytest.mark.parametrize("place", ["loopback", "abstract", "file"])
def test_the_hosts_sockets_are_out_of_reach(sandboxed, tmp_path_factory, place, kind):
    family = socket.AF_INET if place == "loopback" else socket.AF_UNIX
    file = str(tmp_path_factory.mktemp("s") / "s")
    with socket.socket(family, kind | socket.SOCK_NONBLOCK) as server:
        server.bind({"loopback": ("127.0.0.1", 0), "abstract": f"\0{uuid.uuid4()}", "file": file}[place])
        if stream := kind == socket.SOCK_STREAM:
            server.listen()
        reach = f"socket.socket({family:d}, {kind:d}).{'connect(' if stream else 'sendto(bytes(1), '}"
        reach += f"{server.getsockname()!r})"
        assert sandboxed.run(f"send(attempt(lambda: {reach}))")[0] != "ok"
        with pytest.raises(BlockingIOError):
            server.accept() if stream else server.recv(1)
        with socket.socket(family, kind) as outsider:  # the server was there to be reached
            outsider.connect(server.getsockname())


def test_a_worker_can_neither_signal_nor_read_the_harness(sandboxed):
    value, _ = sandboxed.run(f"""
        import resource
        harness = {os.getpid()}
        reached = [attempt(os.kill, harness, 0), attempt(resource.prlimit, harness, resource.RLIMIT_CPU)]
        files = [f"/proc/{{pid}}/{{name}}" for pid in (harness, os.getppid()) for name in ("environ", "mem")]
        own = subprocess.Popen(["sleep", "600"]); own.kill()
        send(["ok" in reached, [file for file in files if opens_natively(file)], own.wait()])""")
    assert value == [False, [], -9]


def test_a_worker_holds_no_descriptor_of_its_keepers(sandboxed, tree):
    code = """
        links = [f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")]
        send([os.readlink(link) for link in links if os.path.lexists(link)])"""
    targets, _ = sandboxed.run(code, aiter=tree)
    assert [
        target for target in targets if target.startswith("/") and "memfd:" not in target and "/task" not in target
    ] == ["/dev/null"]
    assert sum(target.startswith("socket:") for target in targets) == 1


def test_what_gpu_runtimes_need_is_usable(sandboxed):
    found = [node for device in visible.devices() for node in (device, *device.glob("*"))]
    nodes = [str(node) for node in found if node.is_char_device() and os.access(node, os.W_OK)]
    value, _ = sandboxed.run(f"""
        import threading
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as own:
            own.bind(""); own.listen()
        Path(f"/proc/self/task/{{threading.get_native_id()}}/comm").write_text("cuda")
        Path("/sys/devices/system/cpu/online").read_text(), Path("/proc/devices").read_text()
        send([node for node in {nodes} if opens_natively(node, os.O_RDWR)])""")
    assert value == nodes != []


def test_knobs_reach_a_worker_and_credentials_do_not(new_machine):
    knobs = {"AITER_KSPLIT": "2", "HIP_VISIBLE_DEVICES": "1", "MXBENCH_KEEP_ENV": "MY_TILE", "MY_TILE": "64"}
    secrets = dict.fromkeys(["AWS_SECRET_ACCESS_KEY", "DATABASE", "TRITON_API_KEY", "MXBENCH_TOKEN"], "hunter2")
    secrets |= dict.fromkeys(["PYTHONANYWHERE_APITOKEN", "MM_DBPASSWORD"], "hunter2")
    secrets["TRITON_REDIS_HOST"] = "redis://me:hunter2@localhost"
    machine = new_machine("none", variables=knobs | secrets)
    (environment, initial), _ = machine.run("send([dict(os.environ), Path('/proc/self/environ').read_text()])")
    assert environment.items() >= knobs.items()
    assert "hunter2" not in f"{environment}{initial}"


@pytest.mark.skipif(os.geteuid() != 0, reason="these tests already run as a user who is not root")
def test_all_of_this_holds_for_a_user_who_is_not_root():
    root, nobody = Path(__file__).parents[2], {"user": 65534, "group": 65534, "extra_groups": []}
    search = [str(root), *(entry for entry in sys.path if entry.endswith("-packages"))]
    variables = {"PATH": os.defpath, "PYTHONPATH": ":".join(search), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):  # root's own may be private
        try:
            subprocess.run([python, "-c", "import pytest, harness.worker.process"], env=variables, check=True, **nobody)
            break
        except (OSError, subprocess.CalledProcessError):
            continue
    else:
        pytest.skip("no Python here that another user can run")
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--confcutdir=tests/sandbox", "tests/sandbox"]
    command += ["-k", "not none and not first and not triton and not test_command"]
    run = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True, **nobody)
    assert run.returncode == 0, run.stdout
    if "No sandbox works" in run.stdout:
        pytest.skip("this machine offers such a user only some of the mechanisms; the others passed")
