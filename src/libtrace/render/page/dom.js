// Builds elements. A string only ever becomes a text node.

const byId = (id) => document.getElementById(id);

function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(onClick, ...children) {
  const made = element("button", "", ...children);
  made.addEventListener("click", onClick);
  return made;
}

const link = (onClick, ...children) => Object.assign(button(onClick, ...children), { className: "link" });

const folded = (title, ...children) => element("details", "", element("summary", "", title), ...children);

/** Each row is a label, a text or an element, and perhaps a class. Those with no text are left out. */
function facts(rows) {
  const cells = ([label, text, className]) => [element("dt", className, label), element("dd", className, text)];
  return element("dl", "", ...rows.filter(([, text]) => text).flatMap(cells));
}

const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

const seconds = (time, digits = 3) => `${time.toFixed(digits)} s`;

function span(time) {
  if (time >= 1) return seconds(time, 2);
  return time >= 0.001 ? `${(time * 1e3).toFixed(1)} ms` : `${Math.round(time * 1e6)} \u00b5s`;
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
