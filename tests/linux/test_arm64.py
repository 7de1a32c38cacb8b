"""What only arm64 has. On any other machine, tests/arm64 runs these under QEMU."""

import platform
import signal
import sys
from pathlib import Path

import pytest
from support.lab import KERNEL, REGISTRY
from support.runtime_files import loud

pytestmark = pytest.mark.skipif(platform.machine() != "aarch64", reason="tests/arm64 runs it under QEMU")

# Debian 12's start files have no landing pads, and would take the mark of BTI from the library.
PROTECTED = ("-mbranch-protection=standard", "-nostartfiles", "-Wl,-z,force-bti")
# Each routine starts with another kind of instruction that a probe must move. `far` is in another page.
ROUTINES = r"""
    #define ROUTINE(name, code) ".globl " #name "\n.type " #name ", %function\n.balign 16\n" #name ":\n" code "\n"
    __asm__(".text\n"
        ROUTINE(dgemm_, "bti c\n cbz x0, far\n mov x0, 1\n ret")
        ROUTINE(sgemm_, "bti c\n tbnz x0, 0, far\n mov x0, 2\n ret")
        ROUTINE(zgemm_, "bti c\n b far")
        ROUTINE(cgemm_, "bti c\n adrp x0, number\n ldr x0, [x0, :lo12:number]\n ret")
        ROUTINE(dgemv_, "bti c\n ldr x0, number\n ret")
        ROUTINE(sgemv_, "paciasp\n mov x0, 3\n autiasp\n ret")
        ".skip 20000\n far: mov x0, 7\n ret\n .balign 8\n number: .quad 9");
"""
SCALABLE = r"""
    #include <pthread.h>
    #include <stdio.h>
    static volatile int is_told;
    static void *listen(void *unused) { getchar(); is_told = 1; }
    int main(void) {
        pthread_t listener;
        long lost;
        pthread_create(&listener, 0, listen, 0);
        puts("ready"); fflush(stdout);
        __asm__ volatile(".arch_extension sve\n ptrue p1.b\n dup z1.b, 5\n 1: ldr w9, [%1]\n cbz w9, 1b\n ptrue p0.b\n"
                         "cmpeq p2.b, p1/z, z1.b, 5\n cntp %0, p0, p2.b\n decb %0"
                         : "=r"(lost) : "r"(&is_told) : "x9", "v1");
        puts(lost ? "lost" : "right");
    }
"""


def test_signed_return_addresses_and_landing_pads(lab):
    lab.library("kernel", KERNEL, *PROTECTED)
    lab.library("registry", REGISTRY, *PROTECTED)
    lab.library("blas", ROUTINES, *PROTECTED)
    source = """
        blas, registry, kernel = load("./libblas.so"), load("./libregistry.so"), load("./libkernel.so")
        routines = [getattr(blas, f"{name}_") for name in "dgemm sgemm zgemm cgemm dgemv sgemv".split()]
        print([routine(argument) for routine in routines for argument in (0, 1)])
        starts = [ctypes.string_at(routine, 8) for routine in routines]
        print(all(0x14 in (start[3] & 0xFC, start[7] & 0xFC) for start in starts), flush=True)  # a probe's jump
        registry.keep(kernel.scale)
        close(kernel._handle)
        registry.fire(1)
    """
    run = lab.python(source, flags=["--blas"])
    assert (run.status, run.stdout) == (-signal.SIGSEGV, "[7, 1, 2, 7, 7, 7, 9, 9, 9, 9, 3, 3]\nTrue\n"), run.stderr
    assert (run.finding.rule, run.finding.symbol, run.finding.holder.symbol) == ("use-after-unload", "scale", "saved")
    [fault] = run.records("fault")
    assert len(fault["native"]) > 8
    assert max(fault["native"]) < 2**48


def test_routines_of_one_instruction_side_by_side_are_all_probed(lab):
    names = ["dgemm_", "sgemm_", "zgemm_", "cgemm_", "dgemv_", "sgemv_"]
    for library, order in (("blas", names), ("openblas", names[::-1])):
        stubs = "".join(rf".globl {name}\n.type {name}, %function\n{name}: b far\n" for name in order)
        lab.library(library, rf'__asm__(".text\n{stubs}.skip 200\n far: mov x0, 7\n ret");')
    source = f"""
        for library in load("./libblas.so"), load("./libopenblas.so"):
            routines = [getattr(library, name) for name in {names}]
            distances = [int.from_bytes(ctypes.string_at(routine, 4), "little") % 2**26 for routine in routines]
            print(sum(distance > 100 for distance in distances), sum(routine() for routine in routines))
    """
    run = lab.python(source, flags=["--blas"])
    assert (run.status, run.stdout) == (0, "6 42\n" * 2), run.stderr


def test_attach_leaves_the_scalable_registers(lab, targets):
    if "sve" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this processor lacks SVE")
    target = targets.program(lab.compile("app", SCALABLE))
    assert target.start_attach("--duration", "0").result().status == 0
    assert target.finish() == (0, "right\n")


def test_numpy_gives_no_warning(lab):
    source = "import numpy; print((numpy.ones((40, 40)) @ numpy.ones((40, 40))).sum())"
    run = lab.traced(sys.executable, "-c", source, flags=["--blas"])
    assert (run.status, run.stdout, run.root.traced, loud(run)) == (0, "64000.0\n", True, []), run.stderr
