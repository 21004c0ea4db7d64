"""NVRTC's interface over g++. The "cubin" is a shared library for the host."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
import uuid
from pathlib import Path
from types import SimpleNamespace

from cuda.bindings.nvrtc import nvrtcResult

HERE = Path(__file__).parent
OK = nvrtcResult.NVRTC_SUCCESS
LANGUAGE = "-std=c++17 -O0 -fPIC -w -ffp-contract=off -fvisibility=hidden -fno-gnu-unique".split()
LANGUAGE += "-fno-exceptions -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error".split()
ENTRY = re.compile(r'extern "C"\s+__global__\s+void\s+(?:__launch_bounds__\([^)]*\)\s*)?(\w+)\(')
DYNAMIC = re.compile(r"extern __shared__ (?:__align__\(\d+\) )?([^;\[]+?)\s(\w+)\[\];")
EPILOGUE = """
template <class... Parameters>
void simulated_call(void (*kernel)(Parameters...), void** arguments) {
  int n = 0;
  struct Call {  // braces evaluate the arguments from left to right
    Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  } call{kernel, *static_cast<Parameters*>(arguments[n++])...};
}
template <class... Parameters>
int simulated_sizes(void (*)(Parameters...), long* sizes) {
  int n = 0;
  ((sizes[n++] = sizeof(Parameters)), ...);
  return n;
}
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
#pragma GCC visibility push(default)
extern "C" { char* simulated_shared[] = {__bss_start, _end}; }
namespace nd {}
using namespace nd;
"""
WRAPPER = """
extern "C" void simulated_{0}(void** arguments) {{ simulated_call({1}, arguments); }}
extern "C" int sizes_of_{0}(long* sizes) {{ return simulated_sizes({1}, sizes); }}
"""


def for_host(text):
    return DYNAMIC.sub(r"\1*& \2 = (\1*&)simulated_dynamic;", text)


@functools.cache
def fingerprint():
    """Stands for the version of the simulator and of g++."""
    texts = [
        (HERE / name).read_bytes()
        for name in ("shim.h", "maths.h", "ptx.cuh", "threads.cpp", "compiler.py")
    ]
    version = subprocess.run(["g++", "-dumpfullversion"], capture_output=True, check=True).stdout
    return int(hashlib.sha256(b"".join(texts) + version).hexdigest()[:12], 16)


def built_once(name, build):
    """The path of a file or folder in the simulator's cache, made by `build(draft)` if missing."""
    directory = HERE.parents[1] / ".simulator_cache" / f"{fingerprint():x}"
    if not (directory / name).exists():
        directory.mkdir(parents=True, exist_ok=True)
        draft = directory / uuid.uuid4().hex
        build(draft)
        try:
            os.replace(draft, directory / name)
        except OSError:
            assert (directory / name).exists()  # another process was quicker
    return directory / name


@functools.cache
def threads_library():
    """threads.cpp, loaded so that kernels can link to it and to libm."""
    command = [
        "g++",
        "-O2",
        "-shared",
        "-fPIC",
        "-U_FORTIFY_SOURCE",
        "-fcf-protection=none",
        HERE / "threads.cpp",
    ]
    path = built_once(
        "threads.so", lambda draft: subprocess.run([*command, "-o", draft], check=True)
    )
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    library.launch.argtypes = [ctypes.c_void_p] * 4 + [ctypes.c_bool]
    return library


def include_directory(headers):
    """A folder with the headers, and the shim precompiled together with the one most use."""

    def build(draft):
        draft.mkdir()
        for name, text in headers.items():
            text = (HERE / "ptx.cuh").read_text() if name == "base/ptx.cuh" else for_host(text)
            guard = "SIMULATED_" + re.sub(r"\W", "_", name)  # `once` goes by path, which changes
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(
                f"#ifndef {guard}\n#define {guard}\n{text.replace('#pragma once', '')}\n#endif\n"
            )
        common = '#include "fusion/reduce.cuh"\n' if "fusion/reduce.cuh" in headers else ""
        (draft / "shim.h").write_text(
            "".join((HERE / name).read_text() for name in ("shim.h", "maths.h")) + common
        )
        subprocess.run(
            ["g++", *LANGUAGE, "-x", "c++-header", draft / "shim.h"],
            capture_output=True,
            check=False,
        )

    return built_once(hashlib.sha256(repr(headers).encode()).hexdigest()[:16], build)


class Compiler:
    location = "the simulator"

    def nvrtcVersion(self):
        return OK, 0, fingerprint()

    def nvrtcGetSupportedArchs(self):
        return OK, [75, 80, 86, 89, 90, 100, 120]

    def nvrtcCreateProgram(self, source, name, count, texts, names):
        headers = {name.decode(): text.decode() for name, text in zip(names, texts, strict=True)}
        return OK, SimpleNamespace(source=source.decode(), headers=headers, names=[], log=b"")

    def nvrtcAddNameExpression(self, program, name):
        program.names.append(name.decode())
        return (OK,)

    def nvrtcGetLoweredName(self, program, name):
        return OK, b"entry_%d" % program.names.index(name.decode())

    def nvrtcCompileProgram(self, program, count, options):
        entries = {name: name for name in ENTRY.findall(program.source)}
        entries |= {f"entry_{number}": name for number, name in enumerate(program.names)}
        wrappers = "".join(WRAPPER.format(*entry) for entry in entries.items())
        include = include_directory(program.headers)
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "kernel.so")
            command = [
                "g++",
                *LANGUAGE,
                "-pipe",
                "-shared",
                "-nostdlib",
                "-s",
                f"-I{include}",
                "-include",
                "shim.h",
            ]
            command += [each for each in options if each.startswith((b"-D", b"-I"))]
            command += ["-x", "c++", "-", "-o", output, "-lgcc"]
            text = for_host(program.source) + EPILOGUE + wrappers
            result = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
            program.log = result.stderr
            if result.returncode:
                return (nvrtcResult.NVRTC_ERROR_COMPILATION,)
            program.binary = output.read_bytes() + b"\ntarget " + options[0].partition(b"=")[2]
        return (OK,)

    def nvrtcGetProgramLogSize(self, program):
        return OK, len(program.log)

    def nvrtcGetProgramLog(self, program, into):
        into[:] = program.log
        return (OK,)

    def nvrtcGetCUBINSize(self, program):
        return OK, len(program.binary)

    def nvrtcGetCUBIN(self, program, into):
        into[:] = program.binary
        return (OK,)

    nvrtcGetPTXSize, nvrtcGetPTX = nvrtcGetCUBINSize, nvrtcGetCUBIN

    def nvrtcDestroyProgram(self, program):
        return (OK,)
