// Moves and zooms the timeline with a mouse, a touchpad or a finger.

const DRAG_THRESHOLD = 5; // pixels, below which it is a click
const WHEEL_PER_ZOOM = 200; // pixels

function followGestures(timeline) {
  const [chart, { axis }] = [byId("chart"), timeline];
  let drag = null;

  function onWheel(event) {
    // Firefox counts in pixels only if it is not asked for `deltaMode`.
    const { deltaX, deltaY } = event;
    const at = (event.clientX - byId("axis").getBoundingClientRect().left) / timeline.width;
    if (event.ctrlKey || event.metaKey) axis.zoom(Math.exp(deltaY / WHEEL_PER_ZOOM), clamp(at, 0, 1));
    else if (Math.abs(deltaX) > Math.abs(deltaY)) axis.pan(deltaX / timeline.width);
    else if (event.shiftKey) axis.pan(deltaY / timeline.width);
    else return;
    event.preventDefault();
    timeline.draw();
  }

  function endDrag() {
    drag = null;
    chart.classList.remove("dragged");
  }

  function onMove(event) {
    if (drag?.pointer !== event.pointerId) return;
    if (!event.buttons) return endDrag(); // it was let go outside the chart
    if (!drag.hasBegun && Math.abs(event.clientX - drag.x) < DRAG_THRESHOLD) return;
    // The capture also keeps the drag's end from being a click on a row.
    if (!drag.hasBegun) chart.setPointerCapture(event.pointerId);
    chart.classList.add("dragged");
    axis.pan((drag.x - event.clientX) / timeline.width);
    Object.assign(drag, { x: event.clientX, hasBegun: true });
    timeline.draw();
  }

  chart.addEventListener("wheel", onWheel, { passive: false });
  chart.addEventListener("pointerdown", (event) => {
    const isOnScrollbar = event.target === timeline.scroller && event.offsetX >= timeline.scroller.clientWidth;
    if (event.isPrimary && event.button === 0 && !isOnScrollbar) drag = { pointer: event.pointerId, x: event.clientX };
  });
  chart.addEventListener("pointermove", onMove);
  for (const name of ["pointerup", "pointercancel"]) chart.addEventListener(name, endDrag);
}
