import { expect, test } from "vitest";
import { agree } from "../../../../core/links/choice.js";

test.each(["rdma", "auto"])("an agent that requires RDMA and lacks it says why, to an agent set to %s", (link) => {
  const dpu = { link: "rdma", whyNotRdma: "there is no RDMA device", name: "the DPU" };
  expect(() => agree("pairing.link", dpu, { link, whyNotRdma: "", name: "the host" })).toThrow(
    "pairing.link is rdma on the DPU, but on the DPU, there is no RDMA device",
  );
});
