// Heat spreading down a plate from its top edge, in plain GASPI. Each rank has a band of rows, and writes its outer
// rows straight into its neighbours' halos. They move while the rank computes its inner rows.
//
//   cc docs/examples/halo.c $(offramp gaspi-library) -o halo
//   offramp lab -- offramp run -n 4 ./halo [STEPS]
#include <GASPI.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 1024, HEIGHT = 48 };
enum { ABOVE, BELOW };
typedef double row[WIDTH];

static gaspi_rank_t rank, size;

static void check(gaspi_return_t result) {
  if (result == GASPI_SUCCESS) return;
  gaspi_string_t message;
  gaspi_print_error(result, &message);
  fprintf(stderr, "rank %d: %s\n", rank, message);
  exit(1);
}

static int rows_of(int other) { return (other + 1) * HEIGHT / size - other * HEIGHT / size; }

static void relax(row* now, row* next, int y) {
  for (int x = 1; x < WIDTH - 1; x++) next[y][x] = (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]) / 4;
}

static void send_row(gaspi_segment_id_t grid, int edge, gaspi_rank_t to, int halo, gaspi_notification_id_t side) {
  check(
      gaspi_write_notify(grid, edge * sizeof(row), to, grid, halo * sizeof(row), sizeof(row), side, 1, 0, GASPI_BLOCK));
}

static void await_halo(gaspi_segment_id_t grid, gaspi_notification_id_t side) {
  gaspi_notification_id_t id;
  gaspi_notification_t value;
  check(gaspi_notify_waitsome(grid, side, 1, &id, GASPI_BLOCK));
  check(gaspi_notify_reset(grid, id, &value));
}

int main(int argc, char** argv) {
  const int steps = argc > 1 ? atoi(argv[1]) : 200;
  check(gaspi_proc_init(GASPI_BLOCK));
  check(gaspi_proc_rank(&rank));
  check(gaspi_proc_num(&size));
  if (size > HEIGHT) return fprintf(stderr, "the plate has only %d rows to share out\n", HEIGHT), 1;
  const int rows = rows_of(rank);

  // Steps alternate between two grids, so a neighbour that is a step ahead never overwrites a halo that is still being
  // read. In each, rows 0 and `rows + 1` are the halos.
  row* grids[2];
  for (int grid = 0; grid < 2; grid++) {
    gaspi_pointer_t memory;
    check(gaspi_segment_create(grid, (rows + 2) * sizeof(row), GASPI_GROUP_ALL, GASPI_BLOCK, GASPI_MEM_INITIALIZED));
    check(gaspi_segment_ptr(grid, &memory));
    grids[grid] = memory;
    for (int x = 0; rank == 0 && x < WIDTH; x++) grids[grid][0][x] = 100;
  }
  if (rank == 0) printf("%d ranks\n", size), fflush(stdout);

  for (int step = 0; step < steps; step++) {
    const int grid = step % 2;
    row *now = grids[grid], *next = grids[1 - grid];
    if (rank > 0) send_row(grid, 1, rank - 1, rows_of(rank - 1) + 1, BELOW);
    if (rank < size - 1) send_row(grid, rows, rank + 1, 0, ABOVE);
    for (int y = 2; y < rows; y++) relax(now, next, y);

    if (rank > 0) await_halo(grid, ABOVE);
    if (rank < size - 1) await_halo(grid, BELOW);
    relax(now, next, 1);
    relax(now, next, rows);
    check(gaspi_wait(0, GASPI_BLOCK));
  }

  double own = 0, heat;
  for (int y = 1; y <= rows; y++) {
    for (int x = 0; x < WIDTH; x++) own += grids[steps % 2][y][x];
  }
  check(gaspi_allreduce(&own, &heat, 1, GASPI_OP_SUM, GASPI_TYPE_DOUBLE, GASPI_GROUP_ALL, GASPI_BLOCK));
  if (rank == 0) printf("mean temperature after %d steps: %.9f\n", steps, heat / (WIDTH * HEIGHT));
  check(gaspi_proc_term(GASPI_BLOCK));
  return 0;
}
