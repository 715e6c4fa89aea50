// The pointer and the keys on the timeline.
const FEWEST_STEPS = 8, DRAG_PIXELS = 6;

// `count` steps from `from`, moved to lie within the engine.
function viewOf(profile, from, count) {
  const length = Math.min(Math.max(Math.round(count), FEWEST_STEPS), profile.steps.length);
  const first = clamp(Math.round(from), 0, profile.steps.length - length);
  return {from: first, to: first + length};
}

function tooltipFor(profile, step, buffer) {
  if (buffer) {
    return [html("div", {}, nameOf(buffer.name)),
            quiet(`${sizeText(buffer.bytes)} at offset ${whole(buffer.offset)}, ${lifeText(buffer)}`)];
  }
  const figures = [`${sizeText(step.alive)} in use`, `${sizeText(step.weightBytes)} of weights`];
  if (profile.timing) figures.push(timeText(step.ms));
  return [html("div", {}, `Step ${step.index} `, nameOf(step.nodes[0] ?? step.kernel)), quiet(figures.join(", "))];
}

function showTooltip(event, content) {
  const tooltip = byId("tooltip"), page = document.documentElement;
  show("tooltip", content);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  tooltip.style.left = `${clamp(event.clientX + 14, 0, page.clientWidth - tooltip.offsetWidth - 4)}px`;
  tooltip.style.top = `${clamp(event.clientY + 18, 0, page.clientHeight - tooltip.offsetHeight - 4)}px`;
}

function listenToTimeline(state, {chooseStep, setView}) {
  const timeline = byId("timeline");
  const xOf = (event) => event.clientX - timeline.getBoundingClientRect().left;
  const brush = (x, width) => fill(timeline.querySelector(".brush"), {x, width}, []);
  let start = null;

  const zoom = (factor) => {
    const {profile, view, chosen} = state, count = (view.to - view.from) * factor;
    const centre = view.from <= chosen && chosen < view.to ? chosen : (view.from + view.to) / 2;
    setView(viewOf(profile, centre - count / 2, count));
  };
  byId("zoom-in").onclick = () => zoom(0.4);
  byId("zoom-out").onclick = () => zoom(2.5);
  byId("zoom-all").onclick = () => setView(viewOf(state.profile, 0, Infinity));
  byId("to-peak").onclick = () => chooseStep(state.profile.peak);

  timeline.onpointerdown = (event) => {
    if (event.button === 0 && state.profile.steps.length > 0) start = xOf(event);
  };
  timeline.onpointermove = (event) => {
    const {profile, view} = state, x = xOf(event);
    if (start !== null) brush(Math.min(start, x), Math.abs(x - start));
    const step = profile.steps[axisOf(view).stepAt(x)];
    if (step) showTooltip(event, tooltipFor(profile, step, profile.arena[event.target.dataset.buffer]));
  };
  timeline.onpointerleave = () => (byId("tooltip").hidden = true);
  window.onpointercancel = () => {
    start = null;
    brush(0, 0);
  };
  // On the window, since a drag may end outside the timeline.
  window.onpointerup = (event) => {
    if (start === null) return;
    const ends = [start, xOf(event)].sort((a, b) => a - b);
    const [first, last] = ends.map(axisOf(state.view).stepAt);
    start = null;
    if (ends[1] - ends[0] < DRAG_PIXELS) chooseStep(first);
    else setView(viewOf(state.profile, first, last + 1 - first));
  };
  timeline.onkeydown = (event) => {
    const move = {ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity}[event.key];
    if (move === undefined || event.altKey) return;
    event.preventDefault();
    chooseStep(state.chosen + move);
  };
}
