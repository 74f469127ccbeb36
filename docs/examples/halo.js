// Heat spreading down a plate from its top edge. Each rank has a band of rows, and writes its outer rows straight into
// its neighbours' halos. The DPUs move them while the rank computes its inner rows.
//
//   offramp lab -- offramp run -n 4 node docs/examples/halo.js
import { connect } from "offramp";

const [WIDTH, HEIGHT, STEPS] = [1024, 48, 200];
const ROW_BYTES = WIDTH * Float64Array.BYTES_PER_ELEMENT;
const [ABOVE, BELOW] = [0, 1];

const client = await connect();
const group = await client.joinGroup({ name: "halo" });
const { rank, size } = group;
if (size > HEIGHT) throw new Error(`the plate has only ${HEIGHT} rows to share out`);
const rowsOf = (rank) => Math.floor(((rank + 1) * HEIGHT) / size) - Math.floor((rank * HEIGHT) / size);
const rows = rowsOf(rank);

// Steps alternate between two grids, so a neighbour that is a step ahead never overwrites a halo that is being read. In
// each grid, rows 0 and `rows + 1` are the halos.
const segments = [];
for (const id of [0, 1]) segments.push(await group.createSegment(id, { bytes: (rows + 2) * ROW_BYTES }));
const grids = segments.map((segment) => segment.view(Float64Array));
if (rank === 0) for (const grid of grids) grid.fill(100, 0, WIDTH);

const neighbours = [
  { rank: rank - 1, edge: 1, halo: rowsOf(rank - 1) + 1, sets: BELOW, awaits: ABOVE },
  { rank: rank + 1, edge: rows, halo: 0, sets: ABOVE, awaits: BELOW },
].filter((neighbour) => neighbour.rank >= 0 && neighbour.rank < size);

function relax(now, next, row) {
  for (let at = row * WIDTH + 1; at < (row + 1) * WIDTH - 1; at++) {
    next[at] = (now[at - WIDTH] + now[at + WIDTH] + now[at - 1] + now[at + 1]) / 4;
  }
}

const queue = group.queue();
for (let step = 0; step < STEPS; step++) {
  const segment = segments[step % 2];
  const [now, next] = [grids[step % 2], grids[1 - (step % 2)]];

  for (const { rank, edge, halo, sets } of neighbours) {
    const to = { rank, segment: segment.id, offset: halo * ROW_BYTES };
    queue.write(segment.slice(edge * ROW_BYTES, ROW_BYTES), to, { notify: { id: sets } });
  }
  for (let row = 2; row < rows; row++) relax(now, next, row);

  for (const { awaits } of neighbours) await segment.reset(await segment.waitSome({ first: awaits }));
  relax(now, next, 1);
  relax(now, next, rows);
  await queue.wait();
}

const own = grids[STEPS % 2].subarray(WIDTH, (rows + 1) * WIDTH);
const heat = Float64Array.of(own.reduce((sum, value) => sum + value));
await group.reduce(heat);
if (rank === 0) console.log(`mean temperature after ${STEPS} steps: ${(heat[0] / (WIDTH * HEIGHT)).toFixed(9)}`);
await client.close();
