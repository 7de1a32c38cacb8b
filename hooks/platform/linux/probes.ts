// Routes calls through the recorder's C probes, on x86-64.
//
// Frida's Interceptor would run its own code in every probe, with locks that a fork can leave held and an allocation on
// each thread's first call. These entries use nothing but the stack, so they are safe in a signal handler and in a child.

/** As the registers lie in linux.h's Call. The slot for rsp is only a placeholder. */
const REGISTERS: X86Register[] = [
  "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rax", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
];
const FXSAVE = [0x0f, 0xae, 0x04, 0x24];
const FXRSTOR = [0x0f, 0xae, 0x0c, 0x24];
const VECTOR_STATE_SIZE = 512;
const JUMP_SIZE = 5;
const JUMP_REACH = 0x70000000;
const SLOT_SIZE = 256;
const ORIGINAL_OFFSET = 176;
const AREA_SIZE = 8192;

interface Area {
  start: NativePointer;
  used: number;
}

/** Kept for good: Frida frees the memory of a pointer that is collected. */
const areas: Area[] = [];
const patches: { address: NativePointer; bytes: ArrayBuffer }[] = [];

function isWithinReach(from: NativePointer, to: NativePointer): boolean {
  return (from.compare(to) < 0 ? to.sub(from) : from.sub(to)).compare(JUMP_REACH) <= 0;
}

/** Memory for one entry, within reach of a short jump from `target`. */
function allocateSlot(target: NativePointer): NativePointer {
  let area = areas.find(({ start, used }) => used < AREA_SIZE && isWithinReach(start, target));
  if (area === undefined) {
    area = { start: Memory.alloc(AREA_SIZE, { near: target, maxDistance: JUMP_REACH }), used: 0 };
    Memory.protect(area.start, AREA_SIZE, "r-x");
    areas.push(area);
  }
  area.used += SLOT_SIZE;
  return area.start.add(area.used - SLOT_SIZE);
}

function writeEntry(writer: X86Writer, probe: NativePointer, destination: NativePointer): void {
  writer.putLeaRegRegOffset("rsp", "rsp", -16);
  for (const register of [...REGISTERS].reverse()) writer.putPushReg(register);
  writer.putMovRegAddress("rax", destination);
  writer.putMovRegOffsetPtrReg("rsp", 8 * REGISTERS.length, "rax");
  writer.putMovRegReg("rbx", "rsp");
  writer.putMovRegReg("rdi", "rsp");
  writer.putAndRegU32("rsp", 0xfffffff0);
  writer.putSubRegImm("rsp", VECTOR_STATE_SIZE);
  writer.putBytes(FXSAVE);
  writer.putMovRegAddress("rax", probe);
  writer.putCallReg("rax");
  writer.putBytes(FXRSTOR);
  writer.putMovRegReg("rsp", "rbx");
  REGISTERS.forEach((register, index) => {
    if (REGISTERS.indexOf(register) === index) writer.putPopReg(register);
    else writer.putLeaRegRegOffset("rsp", "rsp", 8);
  });
  writer.putLeaRegRegOffset("rsp", "rsp", 16);
  writer.putJmpRegOffsetPtr("rsp", -16);
}

function writeCode(address: NativePointer, size: number, write: (writer: X86Writer) => void): void {
  Memory.patchCode(address, size, (code) => {
    const writer = new X86Writer(code, { pc: address });
    write(writer);
    writer.flush();
  });
}

/** A function that runs `probe`, which must choose the destination. */
export function makeEntry(probe: NativePointer, near: NativePointer): NativePointer {
  const entry = allocateSlot(near);
  writeCode(entry, SLOT_SIZE, (writer) => writeEntry(writer, probe, NULL));
  return entry;
}

/** Runs `probe` ahead of every call of `target`. Returns an address that calls `target` without it. */
export function attachProbe(target: NativePointer, probe: NativePointer): NativePointer {
  const entry = allocateSlot(target);
  const original = entry.add(ORIGINAL_OFFSET);
  const patched = Instruction.parse(target).mnemonic === "endbr64" ? target.add(4) : target;
  writeCode(entry, SLOT_SIZE, (writer) => {
    writeEntry(writer, probe, original);
    writer.putNopPadding(ORIGINAL_OFFSET - writer.offset);
    const relocator = new X86Relocator(patched, writer);
    // A function shorter than the jump, such as the loader's notifier, is followed by padding.
    let moved = 0;
    while (moved < JUMP_SIZE && !relocator.eoi) moved = relocator.readOne();
    if (moved < JUMP_SIZE) requirePadding(patched.add(moved), patched.add(JUMP_SIZE));
    relocator.writeAll();
    if (!relocator.eoi) writer.putJmpAddress(patched.add(moved));
  });
  patches.push({ address: patched, bytes: patched.readByteArray(JUMP_SIZE)! });
  writeCode(patched, JUMP_SIZE, (writer) => writer.putJmpAddress(entry));
  return original;
}

export function removeProbes(): void {
  for (const { address, bytes } of patches.splice(0)) writeCode(address, JUMP_SIZE, (writer) => writer.putBytes(bytes));
}

function requirePadding(start: NativePointer, end: NativePointer): void {
  for (let at = start; at.compare(end) < 0; at = Instruction.parse(at).next) {
    if (!["nop", "int3"].includes(Instruction.parse(at).mnemonic)) throw new Error(`no room for a probe at ${start}`);
  }
}

/** Where a function that only checks something and jumps on really does its work; else the function itself. */
export function skipWrapper(target: NativePointer): NativePointer {
  const WRAPPER_SIZE = 48;
  for (let at = target; at.compare(target.add(WRAPPER_SIZE)) < 0; at = Instruction.parse(at).next) {
    const { mnemonic, operands } = Instruction.parse(at) as X86Instruction;
    if (["push", "call", "sub"].includes(mnemonic)) break;
    const operand = operands[0];
    if (!mnemonic.startsWith("j") || operand?.type !== "imm") continue;
    const destination = ptr(operand.value.toString());
    if (destination.compare(target) < 0 || destination.compare(target.add(WRAPPER_SIZE)) > 0) return destination;
  }
  return target;
}
