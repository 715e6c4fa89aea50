// Works out all that the page shows of one profile.
function readProfile(report, number) {
  const profile = report.profiles[number];
  const timing = report.timings.find((entry) => entry.profile === number);
  const steps = profile.steps.map((step, index) => {
    const timed = timing?.steps?.[index] ?? {};
    const floors = [timed.arithmetic_floor_ms, timed.bandwidth_floor_ms].filter(Number.isFinite);
    const floor = floors.length ? Math.max(...floors) : undefined;
    return {...step, ...timed, index, floor, weights: [], weightBytes: 0, alive: 0};
  });

  // Weights that several steps read are counted once, for the first.
  for (const buffer of steps.length ? profile.weights : []) {
    steps[buffer.first_step].weights.push(buffer);
    steps[buffer.first_step].weightBytes += buffer.bytes;
  }

  const arena = steps.length ? profile.arena.filter((buffer) => buffer.bytes > 0) : [];
  const changes = new Float64Array(steps.length + 1);
  for (const buffer of arena) {
    const room = Math.ceil(buffer.bytes / report.alignment) * report.alignment;
    changes[buffer.first_step] += room;
    changes[buffer.last_step + 1] -= room;
  }
  let alive = 0, peak = 0;
  for (const step of steps) {
    step.alive = alive += changes[step.index];
    if (alive > steps[peak].alive) peak = step.index;
  }

  const hasFloors = steps.some((step) => step.floor !== undefined);
  return {...profile, number, timing, steps, arena, peak, hasFloors};
}

const isAlive = (buffer, step) => buffer.first_step <= step && step <= buffer.last_step;

function lifeText({first_step: first, last_step: last}) {
  return first === last ? `step ${first}` : `steps ${first}\u2013${last}`;
}

const boundOf = (step) => (step.floor === step.arithmetic_floor_ms ? "arithmetic" : "bandwidth");
