// The rdma transport. The device moves the bytes, so the side that granted the memory uses no CPU. This folder needs
// rdma-core's headers, and is therefore built as a separate addon.
//
// - Between agents (rdma.cc, transport.h, queue.h): each stripe starts as an admitted TCP connection, and then connects
//   a reliable queue pair. A DPU reads and writes its host's segments. Between engines, the receiver SENDs a credit
//   that names a slot, and the sender fills the slot by RDMA WRITE with immediate data.
// - To a direct rank (lane.cc, rank_queue.h): the DPU posts every read and write.
//
// Each link and each lane has its own protection domain. A host's key covers one segment, until the segment is freed or
// the link closes. An engine's key covers one slot, allows only writing, and is destroyed before another group gets the
// slot.
#pragma once

#include "../link.h"

namespace offramp::plane {

// Empty if libibverbs and librdmacm have loaded.
std::string WhyNoVerbs();

// `traffic_class` is the IP header's byte: a DSCP and two ECN bits.
std::shared_ptr<Link> MakeRdmaLink(uint8_t traffic_class);
// A direct lane, with a connection for each of `stripes` threads.
std::shared_ptr<Link> MakeRdmaLane(uint8_t traffic_class, uint32_t stripes);

}  // namespace offramp::plane
