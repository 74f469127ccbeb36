// What the halo examples must print, from a plain loop over the whole plate.
import assert from "node:assert/strict";

const [WIDTH, HEIGHT] = [1024, 48];

export function assertHalo(printed, steps) {
  let [now, next] = [0, 1].map(() => new Float64Array(WIDTH * (HEIGHT + 2)).fill(100, 0, WIDTH));
  for (let step = 0; step < steps; step++, [now, next] = [next, now]) {
    for (let at = WIDTH; at < WIDTH * (HEIGHT + 1); at++) {
      if ((at + 1) % WIDTH > 1) next[at] = (now[at - WIDTH] + now[at + WIDTH] + now[at - 1] + now[at + 1]) / 4;
    }
  }
  const mean = now.subarray(WIDTH).reduce((sum, value) => sum + value) / (WIDTH * HEIGHT);
  const found = Number(new RegExp(`after ${steps} steps: (\\S+)`).exec(printed)?.[1]);
  assert.ok(Math.abs(found - mean) < 2e-9, `the mean is ${mean}, but it printed: ${printed}`);
}
