// A completion only updates counters and marks its run as ready. All other work happens in MakeProgress, so no method
// is re-entered.
#include "executor.h"

#include <algorithm>
#include <cstring>

namespace offramp::plane {
namespace {

// Every step counts as at least this many bytes, so that Work also returns when the steps are tiny.
constexpr uint32_t kMinStepBytes = 1024;

bool IsCopy(const Step& step) { return step.kind == Step::kLoad || step.kind == Step::kStore; }
bool IsMessage(const Step& step) { return step.kind == Step::kSend || step.kind == Step::kReceive; }
size_t PassBytes(const Task& task) { return task.program->slots * task.program->slot_bytes; }

void CopyLocal(const Step& step, const Buffer& buffer, uint64_t offset, uint8_t* slot) {
  if (buffer.file < 0) {
    uint8_t* const place = buffer.local.data + offset;
    step.kind == Step::kLoad ? std::memcpy(slot, place, step.size) : std::memcpy(place, slot, step.size);
    return;
  }
  if (step.kind == Step::kLoad) throw std::invalid_argument("a program loads from a file");
  for (size_t at = 0; at < step.size;) {
    const ssize_t written = pwrite(buffer.file, slot + at, step.size - at, buffer.remote.offset + offset + at);
    if (written < 0 && errno != EINTR) throw std::runtime_error(std::generic_category().message(errno));
    at += std::max<ssize_t>(written, 0);
  }
}

}  // namespace

void Executor::Start(std::shared_ptr<const Task> task) {
  Run& run = runs_.emplace(task.get(), Run{*this, task}).first->second;
  run.sent.resize(task->program->peers.size());
  run.received.resize(task->program->peers.size());
  queues_[task->queue].runs.push_back(&run);
  WakeQueue(task->queue);
}

void Executor::Stop(const Task* task) {
  const auto found = runs_.find(task);
  if (found == runs_.end()) return;
  found->second.stopped = true;
  Wake(found->second);
}

void Executor::Resume() {
  for (const auto& [run, awaited] : std::exchange(waiting_, {})) Wake(*run);
}

void Executor::Refuse(const Link& link, const Failure& failure) {
  for (const auto& [run, awaited] : waiting_) {
    if (awaited.link.get() == &link) Fail(*run, failure, awaited.step);
  }
}

void Executor::Wake(Run& run) {
  if (!std::exchange(run.ready, true)) ready_.push_back(&run);
}

void Executor::Fail(Run& run, const Failure& failure, const Step* step, uint32_t link) {
  Wake(run);
  if (std::exchange(run.stopped, true)) return;
  const bool is_message = step && IsMessage(*step);
  const int buffer = step && IsCopy(*step) ? step->other : -1;
  if (buffer >= 0 && run.task->buffers[buffer].link) link = run.task->buffers[buffer].link->id;
  owner_.OnFailed(run.task.get(), {failure, buffer, is_message ? run.task->program->peers[step->other] : "", link});
}

void Executor::Work(int64_t bytes) {
  for (bytes_left_ = bytes; bytes_left_ > 0 && !ready_.empty();) {
    Run& run = *ready_.front();
    ready_.pop_front();
    run.ready = false;
    MakeProgress(run);
    FlushAndReport(run);
  }
}

void Executor::MakeProgress(Run& run) {
  waiting_.erase(&run);
  for (auto pass = run.passes.begin();;) {
    if (pass == run.passes.end()) {
      if (run.stopped || bytes_left_ <= 0 || !StartPass(run)) break;
      pass = std::prev(run.passes.end());
    }
    Advance(*pass);
    if (pass->unfinished > 0 || !(run.stopped || pass->next == pass->block.steps.size())) {
      ++pass;
    } else {
      EndPass(*pass);
      pass = run.passes.erase(pass);
    }
  }
  if (!run.stopped && bytes_left_ <= 0) Wake(run);
  if (!run.stopped || std::exchange(run.cancelled, true)) return;
  Dequeue(run);
  for (const auto& link : run.message_links) {
    if (Connection* connection = owner_.Find(*link)) connection->CancelFlow(run.task->group, run.task->flow);
  }
}

bool Executor::StartPass(Run& run) {
  if (!run.queued) return false;
  const Task& task = *run.task;
  Queue& queue = queues_.at(task.queue);
  if (queue.runs.front() != &run) return false;
  const std::vector<Block>& blocks = task.program->blocks;
  while (run.block < blocks.size()) {
    if (run.repeat == blocks[run.block].repeats) {
      run.block++;
      run.repeat = 0;
    } else if (task.program->StripeAt(blocks[run.block].first_pass + run.repeat) != stripe_) {
      run.repeat++;
    } else {
      break;
    }
  }
  if (run.block == blocks.size()) {
    Dequeue(run);
    return false;
  }
  if (queue.running >= task.window || (queue.reserve_taken && !budget_.TryTake(PassBytes(task)))) return false;
  queue.running++;
  const bool borrowed = std::exchange(queue.reserve_taken, true);
  Pass& pass = run.passes.emplace_back(Pass{run, blocks[run.block], run.repeat++, borrowed});
  // Number the messages now, in schedule order, because running passes overtake each other.
  pass.messages.reserve(pass.block.steps.size());
  for (const Step& step : pass.block.steps) {
    pass.messages.push_back(IsMessage(step) ? (step.kind == Step::kSend ? run.sent : run.received)[step.other]++ : 0);
  }
  return true;
}

void Executor::EndPass(Pass& pass) {
  const Task& task = *pass.run.task;
  for (size_t slot = kSlotsPerPass; slot-- > 0;) {
    if (pass.slots[slot].slab) staging_.Give(pass.slots[slot]);
  }
  Queue& queue = queues_.at(task.queue);
  queue.running--;
  if (pass.borrowed) {
    budget_.Give(PassBytes(task));
  } else {
    queue.reserve_taken = false;
  }
  if (!pass.run.queued || pass.run.stopped) WakeQueue(task.queue);
}

void Executor::Dequeue(Run& run) {
  if (!std::exchange(run.queued, false)) return;
  std::deque<Run*>& runs = queues_.at(run.task->queue).runs;
  runs.erase(std::find(runs.begin(), runs.end(), &run));
  WakeQueue(run.task->queue);
}

void Executor::WakeQueue(uint64_t id) {
  const Queue& queue = queues_.at(id);
  if (!queue.runs.empty()) return Wake(*queue.runs.front());
  if (queue.running == 0) queues_.erase(id);
}

// Once the run has no more loads or stores, flushes its stores. Then reports the fence, and the release of its staging.
void Executor::FlushAndReport(Run& run) {
  if (run.queued || run.buffer_transfers > 0 || !(run.stopped || run.passes.empty())) return;
  for (const auto& link : std::exchange(run.unflushed_links, {})) {
    Connection* connection = owner_.Find(*link);
    if (!connection) {
      Fail(run, {Failure::kLost, "it closed the connection"}, nullptr, link->id);
      continue;
    }
    run.buffer_transfers++;
    connection->transport()->Flush([&run, id = link->id](const Failure& failure) {
      run.buffer_transfers--;
      failure ? run.executor.Fail(run, failure, nullptr, id) : run.executor.Wake(run);
    });
  }
  if (run.buffer_transfers > 0 || run.ready) return;
  const bool released = run.passes.empty();
  if (released || !run.fenced) owner_.OnStripeDone(run.task.get(), !std::exchange(run.fenced, true), released);
  if (!released) return;
  waiting_.erase(&run);
  runs_.erase(run.task.get());
}

// Issues steps in order, until one must wait.
void Executor::Advance(Pass& pass) {
  const std::vector<Step>& steps = pass.block.steps;
  while (!pass.run.stopped && bytes_left_ > 0 && pass.next < steps.size() && !MustWait(pass, steps[pass.next])) {
    const Step& step = steps[pass.next];
    try {
      if (!Issue(pass, step)) return;
    } catch (const Exhausted& error) {
      return Fail(pass.run, {Failure::kExhausted, error.what()}, &step);
    } catch (const std::system_error& error) {
      return Fail(pass.run, {Failure::kExhausted, error.what()}, &step);
    } catch (const std::exception& error) {
      return Fail(pass.run, {Failure::kFault, error.what()}, &step);
    }
    pass.next++;
    bytes_left_ -= IsMessage(step) ? kMinStepBytes : std::max(step.size, kMinStepBytes);
  }
}

bool Executor::MustWait(const Pass& pass, const Step& step) {
  const bool being_written = pass.writers[step.slot] > 0;
  const bool in_use = being_written || pass.readers[step.slot] > 0;
  switch (step.kind) {
    case Step::kSend:
      return being_written;
    case Step::kStore:
      return being_written || pass.loads > 0;
    case Step::kLoad:
      return step.at == 0 && in_use;
    case Step::kReduce:
    case Step::kDuplicate:
      return in_use || pass.writers[step.other] > 0;
    default:
      return in_use;
  }
}

// Returns false if the step must wait for a connection.
bool Executor::Issue(Pass& pass, const Step& step) {
  const Task& task = *pass.run.task;
  const auto slot = [&](size_t index) -> const SlotSpan& {
    if (!pass.slots[index].slab) pass.slots[index] = staging_.Take(task.program->slot_bytes, task.group);
    return pass.slots[index];
  };
  const SlotSpan bytes{slot(step.slot).slab, slot(step.slot).data + step.at, step.size};
  if (IsMessage(step) || (IsCopy(step) && task.buffers[step.other].link)) {
    Connection* connection = ConnectionFor(pass.run, step);
    if (connection) Transfer(pass, step, *connection, bytes);
    return connection != nullptr;
  }
  if (IsCopy(step)) {
    CopyLocal(step, task.buffers[step.other], step.offset + pass.repeat * step.stride, bytes.data);
  } else {
    const bool reads_another = step.kind == Step::kReduce || step.kind == Step::kDuplicate;
    task.program->Compute(kernels_, step, slot(step.slot).data, reads_another ? slot(step.other).data : nullptr);
  }
  return true;
}

Connection* Executor::ConnectionFor(Run& run, const Step& step) {
  const Task& task = *run.task;
  const std::shared_ptr<Link> link =
      IsCopy(step) ? task.buffers[step.other].link : owner_.LinkToPeer(task.owner, task.program->peers[step.other]);
  if (Connection* connection = link ? owner_.FindOrConnect(link) : nullptr) {
    if (IsMessage(step)) run.message_links.insert(link);
    if (step.kind == Step::kStore) run.unflushed_links.insert(link);
    return connection;
  }
  // A peer may get a new link, but a buffer can be reached only through the link that granted it.
  if (IsCopy(step) && link->closed.load(std::memory_order_relaxed)) {
    Fail(run, {Failure::kLost, "the link is closed"}, &step);
  } else {
    waiting_.emplace(&run, Awaited{&step, link});
  }
  return nullptr;
}

void Executor::Transfer(Pass& pass, const Step& step, Connection& connection, const SlotSpan& bytes) {
  const Task& task = *pass.run.task;
  Done done = [&pass, &step](const Failure& failure) { OnTransferDone(pass, step, failure); };
  connection.link->transfers.fetch_add(1, std::memory_order_relaxed);
  CountTransfer(pass, step, 1);
  try {
    if (IsMessage(step)) {
      const Label label{task.group, task.flow, pass.messages[pass.next]};
      (connection.*(step.kind == Step::kSend ? &Connection::Send : &Connection::Receive))(label, bytes,
                                                                                          std::move(done));
    } else {
      const Remote start = task.buffers[step.other].remote;
      const Remote place{start.key, start.offset + step.offset + pass.repeat * step.stride};
      (connection.transport()->*(step.kind == Step::kLoad ? &Transport::Read : &Transport::Write))(bytes, place,
                                                                                                   std::move(done));
    }
  } catch (...) {
    CountTransfer(pass, step, -1);
    throw;
  }
}

void Executor::CountTransfer(Pass& pass, const Step& step, int change) {
  (step.kind == Step::kLoad || step.kind == Step::kReceive ? pass.writers : pass.readers)[step.slot] += change;
  pass.unfinished += change;
  if (step.kind == Step::kLoad) pass.loads += change;
  if (IsCopy(step)) pass.run.buffer_transfers += change;
}

void Executor::OnTransferDone(Pass& pass, const Step& step, const Failure& failure) {
  CountTransfer(pass, step, -1);
  if (failure.cause == Failure::kLost) pass.slots[step.slot].slab->retired = true;
  failure ? pass.run.executor.Fail(pass.run, failure, &step) : pass.run.executor.Wake(pass.run);
}

}  // namespace offramp::plane
