// Compiles the recorder's C inside the traced process.

const STATE_SLOT_SIZE = 16384; // as in recorder.h

/** Kept for good: Frida frees a module that is collected, under the probes that run in it. */
const recorders: Recorder[] = [];

export class Recorder {
  private readonly slots: Record<string, NativePointer> = {};
  private readonly memory: NativePointer;
  private readonly module: CModule;

  constructor(source: string) {
    const names = source
      .split("\nSTATE(")
      .slice(1)
      .map((rest) => rest.slice(rest.indexOf(",") + 1, rest.indexOf(")")).trim());
    this.memory = Memory.alloc(names.length * STATE_SLOT_SIZE);
    names.forEach((name, index) => (this.slots[name] = this.memory.add(index * STATE_SLOT_SIZE)));
    this.module = new CModule(source, this.slots, { toolchain: "internal" });
    recorders.push(this);
  }

  /** The address of a variable declared with STATE. */
  state(name: string): NativePointer {
    const slot = this.slots[name];
    if (slot === undefined) throw new Error(`the recorder has no state ${name}`);
    return slot;
  }

  address(name: string): NativePointer {
    const address = this.module[name] as NativePointer | undefined;
    if (address === undefined) throw new Error(`the recorder has no function ${name}`);
    return address;
  }

  /** Calls a function of up to three integer or pointer arguments. */
  call(name: string, first = NULL, second = NULL, third = NULL): NativePointer {
    const native = new NativeFunction(this.address(name), "pointer", ["pointer", "pointer", "pointer"]);
    return native(first, second, third);
  }
}
