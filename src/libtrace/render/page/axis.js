// Places times between 0 and 1, and keeps the part of that which is in view.

const SHUTDOWN_SHARE = 0.3;
const MARGIN = 0.02;
const BEYOND_ENDS = 0.06; // of the view, so that a mark at an end of the run is whole

function interpolate(from, to, value) {
  let [low, high] = [0, from.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (from[middle] <= value) low = middle;
    else high = middle;
  }
  const share = clamp((value - from[low]) / (from[high] - from[low]), 0, 1);
  return to[low] + share * (to[high] - to[low]);
}

class Axis {
  constructor({ processes, findings }) {
    const moments = (each) => [
      [each.start, each.end],
      each.phases.map(([, time]) => time),
      each.libraries.flatMap((library) => [library.start ?? each.start, library.end ?? each.end]),
      each.marks.map((mark) => mark.start),
      [...each.memory, ...each.stays].map(({ time }) => time),
    ];
    const times = [0, 1e-6, ...processes.flatMap(moments).flat(), ...findings.map((finding) => finding.time ?? 0)];
    this.times = [...new Set(times)].sort((first, second) => first - second);
    // A launcher outlives its ranks, whose shutdown is the one of interest.
    const phased = processes.filter((each) => each.phases.length);
    const ranks = phased.filter((each) => each.rank !== null);
    this.lastToEnd = (ranks.length ? ranks : phased).toSorted((first, second) => first.end - second.end).at(-1);
    this.shutdown = this.lastToEnd?.phases[0][1];
    this.placeTimes(false);
    this.showAll();
  }

  // The fourth root gives an hour of quiet only forty times the room of a millisecond.
  placeTimes(isEven) {
    const gaps = this.times.slice(1).map((time, at) => (time - this.times[at]) ** (isEven ? 1 : 0.25));
    const isLate = (at) => !isEven && this.times[at] >= this.shutdown && this.times[at] < this.lastToEnd.end;
    const [early, late] = [false, true].map((part) => gaps.reduce((sum, gap, at) => sum + gap * (isLate(at) === part), 0));
    const stretch = late ? Math.max(1, ((early / late) * SHUTDOWN_SHARE) / (1 - SHUTDOWN_SHARE)) : 1;
    let sum = 0;
    this.places = [0, ...gaps.map((gap, at) => (sum += gap * (isLate(at) ? stretch : 1)) / (early + late * stretch))];
  }

  timeAt(place) {
    return interpolate(this.places, this.times, place);
  }

  /** The first and the last time in view stay where they are. */
  setEven(isEven) {
    const times = [this.left, this.right].map((place) => this.timeAt(place));
    const [fromX, toX] = times.map((time) => this.x(time));
    this.placeTimes(isEven);
    const [from, to] = times.map((time) => interpolate(this.times, this.places, time));
    if (!(to > from)) return this.show(...times);
    const width = (to - from) / (toX - fromX);
    this.left = from - fromX * width;
    this.right = this.left + width;
  }

  show(from, to, margin = MARGIN) {
    const [left, right] = [from, to].map((time) => interpolate(this.times, this.places, time));
    const room = right > left ? (right - left) * margin : 0.05;
    const beyond = (Math.min(1, right + room) - Math.max(0, left - room)) * BEYOND_ENDS;
    [this.left, this.right] = [Math.max(left - room, -beyond), Math.min(right + room, 1 + beyond)];
  }

  showAll() {
    this.show(0, Infinity, BEYOND_ENDS);
  }

  zoom(factor, at = 0.5) {
    const width = this.right - this.left;
    if (width * factor >= 1) return this.showAll();
    const wanted = Math.max(width * factor, 1e-10);
    this.left += (width - wanted) * at;
    this.right = this.left + wanted;
    this.pan(0);
  }

  pan(share) {
    const width = this.right - this.left;
    const beyond = width * BEYOND_ENDS;
    if (width >= 1) return;
    this.left = clamp(this.left + share * width, -beyond, 1 + beyond - width);
    this.right = this.left + width;
  }

  /** From 0 at the left of the view to 1 at its right. */
  x(time) {
    return (interpolate(this.times, this.places, time) - this.left) / (this.right - this.left);
  }

  /** Each as its place and its label, with the digits that tell it from its neighbours. */
  ticks(count) {
    const [left, right] = [Math.max(0, this.left), Math.min(1, this.right)];
    const times = Array.from({ length: count }, (_, at) => this.timeAt(left + (at / count) * (right - left)));
    const step = Math.min(1, ...times.slice(1).map((time, at) => time - times[at]));
    return times.map((time) => [this.x(time), seconds(time, Math.min(6, 1 - Math.floor(Math.log10(step))))]);
  }
}
