const report = JSON.parse(byId("data").textContent);
const state = {profile: null, view: null, chosen: 0, sortedBy: "Step"};

function setView(view) {
  state.view = view;
  drawTimeline(state);
}

function chooseStep(index) {
  const {profile, view} = state, count = view.to - view.from;
  const chosen = (state.chosen = clamp(index, 0, profile.steps.length - 1));
  setView(view.from <= chosen && chosen < view.to ? view : viewOf(profile, chosen - count / 2, count));
  drawInspector(state);
  for (const row of document.querySelectorAll("tbody tr")) row.classList.toggle("chosen", Number(row.dataset.step) === chosen);
}

function reveal(index) {
  chooseStep(index);
  byId("overview").scrollIntoView({block: "nearest"});
}

function chooseProfile(number) {
  const profile = (state.profile = readProfile(report, number));
  state.view = viewOf(profile, 0, Infinity);
  drawHeader(report, profile, chooseProfile);
  drawSummary(report, profile);
  drawWeights(state, reveal);
  drawSteps(state, reveal);
  chooseStep(profile.peak);
}

chooseProfile(report.timings[0]?.profile ?? 0);
listenToTimeline(state, {chooseStep, setView});
byId("filter").oninput = () => drawSteps(state, reveal);
window.onresize = () => drawTimeline(state);
