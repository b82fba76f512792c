import os

import pytest

from harness.errors import UsageError

LOOK = """
    sys.path.insert(0, str(aiter))
    import aiter as package
    root = Path("/home/runner/aiter")
    names = [os.path.join(folder, name) for folder, _, names in os.walk(aiter) for name in names]
    contents = {os.path.relpath(name, aiter): (root / os.path.relpath(name, aiter)).read_text() for name in names}
    send([package.VALUE, contents])"""
NAMES = ["aiter/__init__.py", "aiter/configs/tuned.csv", "aiter/jit/core.py", "hsa/gemm.co"]
PRISTINE = [1, dict.fromkeys(NAMES, "VALUE = 1\n")]


def test_a_worker_sees_the_tree_without_its_git_folder_or_stale_locks(sandboxed, tree):
    value, ending = sandboxed.run(LOOK, aiter=tree)
    assert value == PRISTINE
    assert ending.writes == []


def test_changes_take_effect_are_listed_and_reach_nobody(sandboxed, tree, contents, eventually):
    before = contents(tree)
    patcher = sandboxed.start(
        """
    Path("/home/runner/aiter/aiter/__init__.py").write_text("VALUE = 2\\n")
    Path("/home/runner/aiter/hsa/gemm.co").write_text("new")
    Path(aiter, "aiter/tuned.json").write_text("{}")
    shutil.rmtree("/home/runner/aiter/aiter/configs")"""
        + LOOK
        + "; wait()",
        aiter=tree,
    )
    patched = {"aiter/__init__.py": "VALUE = 2\n", "hsa/gemm.co": "new", "aiter/tuned.json": "{}"}
    assert patcher.receive() == [2, patched | {"aiter/jit/core.py": "VALUE = 1\n"}]
    assert sandboxed.run(LOOK, aiter=tree)[0] == PRISTINE

    writes = {name.removeprefix("/home/runner/aiter/") for name in patcher.worker.stop().writes}
    assert writes - set(patched) in ({"aiter/configs"}, {"aiter/configs/tuned.csv"})
    assert writes > set(patched)
    copies = list(sandboxed.cache.glob("sandbox/slots/aiter-*"))
    eventually(lambda: all((copy / "state").exists() for copy in copies))
    assert sandboxed.run(LOOK, aiter=tree)[0] == PRISTINE
    assert contents(tree) == before


def test_a_reused_copy_is_mended_without_following_links(new_machine, tree, tmp_path, eventually):
    machine = new_machine("landlock")
    (outside := tmp_path / "outside").mkdir()
    (outside / "core.py").write_text("untouched")
    machine.run(
        f"""
        shutil.rmtree(aiter / "aiter/jit")
        import ctypes; ctypes.CDLL(None).symlink({bytes(outside)}, bytes(aiter / "aiter/jit"))
        before = (init := aiter / "aiter/__init__.py").stat()
        init.write_text("VALUE = 3\\n"); os.utime(init, ns=(before.st_atime_ns, before.st_mtime_ns))
        (aiter / "hsa/hidden").touch(); (aiter / "hsa").chmod(0); aiter.chmod(0)
        send(0)""",
        aiter=tree,
    )
    eventually(lambda: list(machine.cache.glob("sandbox/slots/aiter-*/state")))
    assert machine.run(LOOK, aiter=tree)[0] == PRISTINE
    assert len(list(machine.cache.glob("sandbox/slots/aiter-*"))) == 1
    assert (outside / "core.py").read_text() == "untouched"


def test_mending_a_link_of_the_users_deletes_nothing_behind_it(new_machine, tree, tmp_path, eventually):
    machine = new_machine("landlock")
    (outside := tmp_path / "outside").mkdir()
    (outside / "tuned.csv").write_text("untouched")
    (tree / "tables").symlink_to(outside)
    code = "(link := aiter / 'tables').unlink(); link.mkdir(); (link / 'tuned.csv').touch(); send(0)"
    machine.run(code, aiter=tree)
    eventually(lambda: list(machine.cache.glob("sandbox/slots/aiter-*/state")))
    assert (outside / "tuned.csv").read_text() == "untouched"


def test_the_users_own_build_folder_is_neither_shown_nor_cleaned(sandboxed, tree, tmp_path):
    (tree / "aiter/jit/build").rename(tmp_path / "build")
    (tree / "aiter/jit/build").symlink_to(tmp_path / "build")
    code = "(build := aiter / 'aiter/jit/build').mkdir(exist_ok=True); send(os.listdir(build))"
    assert sandboxed.run(code, aiter=tree)[0] == []
    assert (tmp_path / "build/lock_module_moe").exists()


def test_a_package_that_is_a_link_is_refused(sandboxed, tree, tmp_path):
    (tmp_path / "aiter").symlink_to(tree / "aiter")
    with pytest.raises(UsageError, match="really holds aiter"):
        sandboxed.start("", aiter=tmp_path)


def test_an_installed_aiter_comes_without_its_neighbours(sandboxed, tree):
    (tree / "aiter-0.1.dist-info").mkdir()
    (tree / "hsa").rename(tree / "aiter_meta")
    (tree / "torch").mkdir()
    assert sandboxed.run("send(sorted(os.listdir(aiter)))", aiter=tree)[0] == ["aiter", "aiter_meta"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_another_users_tree_is_writable_too(sandboxed, tree):
    for path in tree.rglob("*"):
        os.chown(path, 4321, 4321)
    _, ending = sandboxed.run("(aiter / 'hsa/gemm.co').write_text('new'); send(0)", aiter=tree)
    assert ending.writes == ["/home/runner/aiter/hsa/gemm.co"]


def test_without_a_sandbox_the_tree_is_still_a_copy(new_machine, tree):
    _, ending = new_machine("none").run("(aiter / 'aiter/__init__.py').write_text(''); send(0)", aiter=tree)
    assert ending.writes == ["/home/runner/aiter/aiter/__init__.py"]
    assert (tree / "aiter/__init__.py").read_text() == "VALUE = 1\n"


def test_a_folder_without_aiter_is_refused(sandboxed, tmp_path):
    with pytest.raises(UsageError, match="holds no folder named aiter"):
        sandboxed.start("", aiter=tmp_path)
