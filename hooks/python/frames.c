/* Records a thread's Python stack. Every read is checked: the interpreter may be crashing or half gone. */
#include "python.h"

#define FRAMES_RECORDED 48
#define FRAMES_KEPT_FOR_USER 4
#define INNER_FRAMES 24
#define FRAMES_WALKED 1000
#define LONGEST_STRING 1024
#define FRAME_HEAD_WORDS 14
#define CODE_HEAD_WORDS 24
#define PLUMBING_REMEMBERED 16
#define WINDOW_SIZE 2048 /* it divides a page, so a window can be read wherever its last frame can */
#define READ_AHEAD 192
#define WINDOW_IN_SCRATCH (4 * LONGEST_STRING + 8)

/* What one walk remembers. A checked read is a system call, and an import's stack has hundreds of frames. */
typedef struct {
  uptr window_start, last_in_window;
  uptr plumbing_code[PLUMBING_REMEMBERED];
  int plumbing_count;
  bool skips_packages;
} FrameWalk;

uptr innermost_frame(uptr thread) {
  if (!thread || !python.layout) return 0;
  uptr frame = read_pointer(thread + python.layout->thread_frame);
  return frame && python.layout->c_frame_frame >= 0 ? read_pointer(frame + python.layout->c_frame_frame) : frame;
}

/* At least `size` bytes, and more if they lie in the same page, to spare a second read. Returns how many, or 0. */
static uptr read_ahead(uptr address, u8 to[READ_AHEAD], uptr size) {
  uptr in_page = WINDOW_SIZE - address % WINDOW_SIZE;
  if (in_page > size) size = in_page < READ_AHEAD ? in_page : READ_AHEAD;
  return platform_read(address, to, size) ? size : 0;
}

/* Copies a str's characters to the scratch memory, and returns how many. `width` gets the bytes in each. */
static int read_string(Record *record, uptr string, int *width) {
  struct {
    uptr length, hash;
    u64 state;
  } head;
  u8 ahead[READ_AHEAD];
  uptr start = string + python.header_size, size = read_ahead(start, ahead, sizeof head);
  if (!size) return -1;
  bytes_copy(&head, ahead, sizeof head);
  u32 state = head.state >> python.layout->string_kind_shift;
  bool is_compact = (state & 8) != 0, is_ascii = (state & 16) != 0;
  *width = state & 7;
  if (*width != 1 && *width != 2 && *width != 4) return -1;
  uptr data = string + (is_compact && is_ascii ? python.layout->ascii_data : python.layout->compact_data);
  if (!is_compact) data = read_pointer(data); /* a subclass of str keeps its characters elsewhere */
  int length = head.length < LONGEST_STRING ? head.length : LONGEST_STRING;
  record->scratch[length * *width] = 0;
  if (!is_compact || data - start + length * *width > size)
    return platform_read(data, record->scratch, length * *width) ? length : -1;
  bytes_copy(record->scratch, ahead + (data - start), length * *width);
  return length;
}

static void record_scratch_string(Record *record, const char *key, int length, int width) {
  const u8 *data = record->scratch;
  record_open(record, key, '"');
  for (int at = 0; at < length; at++)
    record_character(record, width == 1 ? data[at] : width == 2 ? ((const u16 *)data)[at] : ((const u32 *)data)[at]);
  record_close(record, '"');
}

void record_python_string(Record *record, const char *key, uptr string) {
  int width = 1, length = read_string(record, string, &width);
  if (length >= 0) record_scratch_string(record, key, length, width);
}

static i64 instruction_offset(const uptr *frame, uptr code) {
  const PythonLayout *layout = python.layout;
  uptr instruction = frame[layout->frame_instruction / 8];
  if (layout->code_bytecode < 0) return (i64)(int)instruction * (layout->line_format == LINES_3_10 ? 2 : 1);
  if (layout->frame_bytecode_copy < 0) return instruction - (code + layout->code_bytecode);
  int copy = (int)frame[layout->frame_bytecode_copy / 8]; /* each thread runs its own copy of the bytecode */
  return instruction - read_pointer(read_pointer(code + layout->code_bytecode_copies) + 8 + 8 * copy);
}

/* The import machinery and the interpreter's own shims tell nothing of who asked. */
static bool is_plumbing(const char *path) {
  return text_starts_with(path, "<frozen importlib") || text_equals(path, "<interpreter trampoline>") ||
         text_equals(path, "<shim>") || text_equals(path, "__init__");
}

static bool is_known_plumbing(const FrameWalk *walk, uptr code) {
  for (int index = 0; index < walk->plumbing_count; index++)
    if (walk->plumbing_code[index] == code) return true;
  return false;
}

/* From 3.11, a frame lies just above its caller's, so what is below it is read along. */
static bool read_frame(Record *record, FrameWalk *walk, uptr address, uptr *frame, uptr size) {
  u8 *window = record->scratch + WINDOW_IN_SCRATCH;
  if (address < walk->window_start || address > walk->last_in_window) {
    walk->window_start = address - address % WINDOW_SIZE;
    walk->last_in_window = address;
    if (!platform_read(walk->window_start, window, address % WINDOW_SIZE + size)) return false;
  }
  bytes_copy(frame, window + (address - walk->window_start), size);
  return true;
}

static bool record_frame(Record *record, FrameWalk *walk, i64 offset, uptr code, const uptr *code_head) {
  int width = 1, length = read_string(record, code_head[python.layout->code_path / 8], &width);
  if (length < 0) return false;
  const char *path = (const char *)record->scratch;
  if (is_plumbing(path) || (walk->skips_packages && text_find(path, "-packages/"))) {
    if (walk->plumbing_count < PLUMBING_REMEMBERED) walk->plumbing_code[walk->plumbing_count++] = code;
    return false;
  }
  record_open(record, NULL, '[');
  record_scratch_string(record, NULL, length, width);
  record_signed(record, NULL, python_line(record, code_head, offset));
  length = read_string(record, code_head[python.layout->code_name / 8], &width);
  record_scratch_string(record, NULL, length, width);
  record_close(record, ']');
  return true;
}

/* Returns false if the frames make no sense. */
static bool record_frames(Record *record, uptr thread, int frames_of_packages) {
  uptr frame[FRAME_HEAD_WORDS], code_head[CODE_HEAD_WORDS], address = innermost_frame(thread);
  int recorded = 0, with_code = 0, walked = 0;
  if (!address) return true;
  FrameWalk walk;
  walk.window_start = walk.last_in_window = walk.plumbing_count = 0;
  const PythonLayout *layout = python.layout;
  uptr head_size = (layout->frame_bytecode_copy < 0 ? layout->frame_instruction : layout->frame_bytecode_copy) + 8;
  record_open(record, "python", '[');
  for (; address && walked < FRAMES_WALKED && recorded < FRAMES_RECORDED && record_has_room(record); walked++) {
    if (!read_frame(record, &walk, address, frame, head_size)) break;
    uptr code = frame[layout->frame_code / 8] & ~(uptr)3; /* 3.14 tags the low bits */
    /* From 3.13, a frame that marks a call from C has None for its code. */
    if (!is_known_plumbing(&walk, code) && platform_read(code, code_head, layout->code_line_table + 8) &&
        code_head[python.header_size / 8 - 1] == python.code_type) {
      with_code++;
      walk.skips_packages = recorded >= frames_of_packages;
      recorded += record_frame(record, &walk, instruction_offset(frame, code), code, code_head);
    }
    address = frame[layout->frame_previous / 8];
  }
  record_close(record, ']');
  return walked <= 2 || with_code;
}

/* Adds "python": [[path, line, function], ...], innermost first, unless the thread runs no Python. */
void record_python_stack_of(Record *record, uptr thread) {
  if (!record_frames(record, thread, FRAMES_RECORDED - FRAMES_KEPT_FOR_USER)) python_record_unreadable();
}

/* The same for a thread that may be running. It reaches the program's own frames, however deep a package has gone. */
void record_python_stack_past_packages(Record *record, uptr thread) { record_frames(record, thread, INNER_FRAMES); }

void record_python_stack(Record *record) { record_python_stack_of(record, python_thread()); }

/* The way from a thread's state to its innermost frame, as checked reads have last found it. */
static struct {
  volatile uptr thread, link, frame;
} checked_way;

/* The calling thread still leads there, so it is in use, and only Python's finalization could free it meanwhile. */
static uptr frame_if_unchanged(uptr thread) {
  const PythonLayout *layout = python.layout;
  if (thread != checked_way.thread || python.misread || python.is_finalizing()) return 0;
  uptr link = *(const uptr *)(thread + layout->thread_frame);
  if (!link || link != checked_way.link) return 0;
  uptr frame = layout->c_frame_frame < 0 ? link : *(const uptr *)(link + layout->c_frame_frame);
  return frame == checked_way.frame ? frame : 0;
}

static u64 frame_fingerprint(uptr address, const uptr *frame) {
  return (address * 31 + frame[python.layout->frame_code / 8]) * 31 + (u32)frame[python.layout->frame_instruction / 8];
}

/*
 * A cheap value that changes when the innermost frame does. It is 0 if the thread runs no Python. One import asks for
 * it thousands of times: with every read checked, that was 2% of `import torch`.
 */
u64 python_stack_fingerprint(void) {
  uptr frame[FRAME_HEAD_WORDS], thread = python_thread(), address = thread ? frame_if_unchanged(thread) : 0;
  if (address) return frame_fingerprint(address, (const uptr *)address);
  address = innermost_frame(thread);
  if (!address || !platform_read(address, frame, python.layout->frame_instruction + 8)) return 0;
  checked_way.thread = thread;
  checked_way.link = read_pointer(thread + python.layout->thread_frame);
  checked_way.frame = address;
  return frame_fingerprint(address, frame);
}

/* Adds one [path, line, function] to an array. `offset` is in bytes of bytecode. */
void record_python_place(Record *record, uptr code, i64 offset) {
  uptr code_head[CODE_HEAD_WORDS];
  FrameWalk walk;
  walk.plumbing_count = walk.skips_packages = 0;
  if (platform_read(code, code_head, python.layout->code_line_table + 8) &&
      code_head[python.header_size / 8 - 1] == python.code_type)
    record_frame(record, &walk, offset, code, code_head);
}

/* Whether the object is one of the first variables of the calling thread's innermost frame. */
bool python_frame_holds(uptr object) {
  enum { WORDS_OF_AN_OBJECT = 48, WORDS_OF_A_BARE_FRAME = 13 };
  uptr frame[WORDS_OF_AN_OBJECT];
  int count = python.layout->code_bytecode < 0 ? WORDS_OF_AN_OBJECT : WORDS_OF_A_BARE_FRAME;
  if (!platform_read(innermost_frame(python_thread()), frame, count * sizeof(uptr))) return false;
  while (count--)
    if ((frame[count] & ~(uptr)3) == object) return true;
  return false;
}
