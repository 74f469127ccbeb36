// The data plane as a JavaScript class. NativePlane in ../plane.ts has each method's contract.
#include "driver.h"
#include "preparation.h"

namespace offramp::binding {
namespace {

using Info = const Napi::CallbackInfo&;

std::shared_ptr<Link> MakeLink(const std::string& kind, const Napi::Value& rdma) {
  if (kind == "rdma" && rdma.IsObject()) {
    const auto options = rdma.As<Napi::Object>();
    return ToExternal<RdmaFactory>(options["factory"]).link(ToWhole(options["trafficClass"]));
  }
  if (kind == "tcp") return MakeTcpLink();
  if (kind == "dma") return MakeDmaLink();
  throw std::invalid_argument("there is no link of kind " + kind);
}

std::shared_ptr<Link> MakeLane(const std::string& kind, uint32_t pid, const Napi::Value& rdma, uint32_t stripes) {
  if (kind == "rdma" && rdma.IsObject()) {
    const auto options = rdma.As<Napi::Object>();
    return ToExternal<RdmaFactory>(options["factory"]).lane(ToWhole(options["trafficClass"]), stripes);
  }
  if (kind == "dma") return MakeDmaLane(pid);
  throw std::invalid_argument("there is no lane of kind " + kind);
}

class NativePlane : public Napi::ObjectWrap<NativePlane> {
 public:
  explicit NativePlane(Info info)
      : ObjectWrap(info),
        driver_(std::make_shared<Driver>(info[0].As<Napi::Object>(), ToExternal<Kernels>(info[1]), ToWhole(info[3]),
                                         ToWhole(info[4]), ToWhole(info[5]))),
        plane_(driver_->plane),
        mappings_(ToExternal<Mappings>(info[2])) {}

  static Napi::Function Define(Napi::Env env) {
    using Self = NativePlane;
    return DefineClass(env, "Plane",
                       {Method<&Self::Descriptor>("descriptor"),
                        Method<&Self::DriveFrom>("driveFrom"),
                        Method<&Self::Drive>("drive"),
                        Method<&Self::Open>("open"),
                        Method<&Self::OpenLocal>("openLocal"),
                        Method<&Self::Send>("send"),
                        Method<&Self::Prepare>("prepare"),
                        Method<&Self::Grant>("grant"),
                        Method<&Self::Revoke>("revoke"),
                        Method<&Self::Attach>("attach"),
                        Method<&Self::Refuse>("refuse"),
                        Method<&Self::Activity>("activity"),
                        Method<&Self::Close>("close"),
                        Method<&Self::Route>("route"),
                        Method<&Self::OpenLane>("openLane"),
                        Method<&Self::Admit>("admit"),
                        Method<&Self::Dismiss>("dismiss"),
                        Method<&Self::Records>("records"),
                        Method<&Self::DropLane>("dropLane"),
                        Method<&Self::TakeTotals>("takeTotals"),
                        Method<&Self::OpenGroup>("openGroup"),
                        Method<&Self::AttachRank>("attachRank"),
                        Method<&Self::Load>("load"),
                        Method<&Self::Proceed>("proceed"),
                        Method<&Self::CutOff>("cutOff"),
                        Method<&Self::Started>("started"),
                        Method<&Self::StartedBy>("startedBy"),
                        Method<&Self::Pending>("pending"),
                        Method<&Self::Awaited>("awaited"),
                        Method<&Self::CloseGroup>("closeGroup"),
                        Method<&Self::Run>("run"),
                        Method<&Self::Stop>("stop"),
                        Method<&Self::StagedBytes>("stagedBytes")});
  }

 private:
  const std::shared_ptr<Driver> driver_;

  // Calls a method, and converts its result to a JavaScript value and its exception to an Error.
  template <auto method>
  Napi::Value Call(Info info) {
    try {
      if constexpr (std::is_void_v<decltype((this->*method)(info))>) {
        (this->*method)(info);
        return {};
      } else {
        return {info.Env(), (this->*method)(info)};
      }
    } catch (const Napi::Error&) {
      throw;
    } catch (const std::exception& cause) {
      Napi::Error error = Napi::Error::New(info.Env(), cause.what());
      error.Set("exhausted", dynamic_cast<const Exhausted*>(&cause) != nullptr);
      throw error;
    }
  }

  template <auto method>
  static PropertyDescriptor Method(const char* name) {
    return InstanceMethod(name, &NativePlane::Call<method>);
  }

  napi_value Descriptor(Info info) { return From(info.Env(), plane_.fd()); }

  void DriveFrom(Info info) {
    // The watch belongs to another addon, and may outlive this addon's environment.
    ToExternal<std::shared_ptr<Endpoint>>(info[0])->serve = [weak = std::weak_ptr(driver_)] {
      if (const std::shared_ptr<Driver> driver = weak.lock()) driver->Drive(true);
    };
  }

  void Drive(Info) { driver_->Drive(false); }

  napi_value Open(Info info) {
    plane::Descriptor socket(ToWhole(info[1]));
    return From(info.Env(), plane_.Open(MakeLink(ToText(info[0]), info[3]), std::move(socket), ToFlag(info[2])));
  }

  napi_value OpenLocal(Info info) {
    const auto [near, far] = MakeLocalLinks();
    const auto open = [this](auto link) { return plane_.Open(link, plane::Descriptor(), false); };
    return From(info.Env(), std::vector{open(near), open(far)});
  }

  void Send(Info info) { plane_.Send(ToWhole(info[0]), ToBytes(info[1])); }

  Region RegionOf(const Napi::Value& mapping, uint64_t offset, uint64_t length) const {
    const Mapped mapped = mappings_.find(ToWhole(mapping));
    if (!mapped.data || offset + length > mapped.length) throw std::out_of_range("a span lies outside its mapping");
    return {mapped.owner, mapped.data + offset, length};
  }

  Region WholeOf(const Napi::Object& from) const {
    Region region = RegionOf(from["mapping"], 0, ToWhole(from["length"]));
    region.fd = from.Get("fd").As<Napi::Number>();
    return region;
  }

  napi_value Prepare(Info info) {
    const auto from = info[1].As<Napi::Object>();
    return Preparation::Start(info.Env(), plane_.Find(ToWhole(info[0])), ToWhole(from["id"]), WholeOf(from));
  }

  napi_value Grant(Info info) {
    const auto from = info[1].As<Napi::Object>();
    const Region region = WholeOf(from);
    const std::shared_ptr<Link> link = plane_.Find(ToWhole(info[0]));
    const Remote start = link ? link->Grant(ToWhole(from["id"]), region) : Remote();
    return Record(info.Env(), "region", start.key, "offset", start.offset);
  }

  void Revoke(Info info) {
    if (const std::shared_ptr<Link> link = plane_.Find(ToWhole(info[0]))) link->Revoke(ToWhole(info[1]));
  }

  void Attach(Info info) {
    plane::Descriptor socket(ToWhole(info[2]));
    plane_.Attach(ToWhole(info[0]), ToWhole(info[1]), std::move(socket), ToFlag(info[3]), ToFlag(info[4]));
  }

  void Refuse(Info info) { plane_.Refuse(ToWhole(info[0]), ToWhole(info[1]), ToText(info[2])); }

  napi_value Activity(Info info) {
    const auto [transfers, busy, quiet] = plane_.ActivityOf(ToWhole(info[0]));
    return Record(info.Env(), "transfers", transfers, "busy", busy, "quiet", quiet);
  }

  napi_value Close(Info info) { return From(info.Env(), plane_.Close(ToWhole(info[0]), ToText(info[1]))); }

  void Route(Info info) { plane_.Route(ToText(info[0]), ToWhole(info[1]), ToFlag(info[2])); }

  napi_value OpenLane(Info info) {
    plane::Descriptor socket(ToWhole(info[1]));
    const auto options = info[2].As<Napi::Object>();
    const auto link = MakeLane(ToText(info[0]), ToWhole(options["pid"]), info[3], plane_.threads());
    return From(info.Env(),
                plane_.OpenLane(link, std::move(socket), ToText(options["user"]), ToWhole(options["maxCalls"])));
  }

  Lane& LaneOf(const Napi::Value& link) const {
    if (Lane* lane = plane_.FindLane(ToWhole(link))) return *lane;
    throw std::invalid_argument("the lane has been dropped");
  }

  void Admit(Info info) {
    GroupOf(info[2]).Admit(ToWhole(info[3]));
    LaneOf(info[0]).Admit(ToWhole(info[1]), ToText(info[2]), ToWhole(info[3]));
  }

  void Dismiss(Info info) { LaneOf(info[0]).Dismiss(ToWhole(info[1])); }

  napi_value Records(Info info) {
    const int64_t now = NowUs();
    return FromList(
        info.Env(), LaneOf(info[0]).RecordsOf(ToWhole(info[1]), ToFlag(info[2])), [&](const Lane::Record& it) {
          return Record(info.Env(), "summary", std::string_view(it.shape->summary), "sequence", it.sequence, "refused",
                        !it.shape->refusal.empty(), "ageMs", (now - it.began) / 1e3, "elapsedMs",
                        ((it.ended ? it.ended : now) - it.began) / 1e3, "error", std::string_view(it.error));
        });
  }

  void DropLane(Info info) { plane_.DropLane(ToWhole(info[0])); }

  napi_value TakeTotals(Info info) {
    const Totals totals = plane_.TakeTotals();
    return FromList(info.Env(), std::vector<Totals::value_type>(totals.begin(), totals.end()), [&](const auto& entry) {
      const auto& [key, total] = entry;
      return Record(info.Env(), "collective", key.first, "code", key.second, "calls", total.calls, "bytes", total.bytes,
                    "ms", total.us / 1e3);
    });
  }

  void OpenGroup(Info info) {
    const auto options = info[0].As<Napi::Object>();
    plane_.OpenGroup({ToText(options["id"]), ToWhole(options["key"]), ToWhole(info[1]),
                      ToList<std::string>(options["engines"], ToText), ToWhole(options["self"]),
                      ToList<uint32_t>(options["ranks"], ToWhole), static_cast<uint32_t>(ToWhole(options["window"])),
                      ToWhole(options["reserveBytes"])});
  }

  Group& GroupOf(const Napi::Value& id) const {
    if (Group* group = plane_.FindGroup(ToText(id))) return *group;
    throw std::invalid_argument("the group is closed");
  }

  void AttachRank(Info info) { GroupOf(info[0]).Attach(ToWhole(info[1]), plane_.Find(ToWhole(info[2]))); }

  void Load(Info info) {
    const auto compiled = info[2].As<Napi::Object>();
    const auto program =
        compiled.Get("words").IsUndefined() ? nullptr : ToProgram(compiled["words"], compiled["peers"]);
    GroupOf(info[0]).Load(ToWhole(info[1]), std::make_shared<CompiledCall>(CompiledCall{
                                                program, ToBytes(compiled["outcome"]), ToBytes(compiled["balance"])}));
  }

  napi_value Proceed(Info info) { return From(info.Env(), GroupOf(info[0]).Proceed(ToWhole(info[1]))); }
  void CutOff(Info info) { GroupOf(info[0]).CutOff(ToWhole(info[1])); }
  napi_value Started(Info info) { return From(info.Env(), GroupOf(info[0]).started()); }
  napi_value StartedBy(Info info) { return From(info.Env(), GroupOf(info[0]).StartedBy(ToWhole(info[1]))); }

  napi_value Pending(Info info) {
    return FromList(info.Env(), GroupOf(info[0]).pending(), [&](const Group::Pending& call) {
      return Record(info.Env(), "sequence", call.sequence, "awaited", call.awaited, "running", call.running);
    });
  }

  napi_value Awaited(Info info) {
    return FromList(info.Env(), plane_.Awaited(GroupOf(info[0]).config.key), [&](const auto& awaited) {
      return Record(info.Env(), "what", std::string(awaited.first), "peer", awaited.second);
    });
  }

  void CloseGroup(Info info) { plane_.CloseGroup(ToText(info[0])); }

  Buffer BufferOf(const Napi::Value& value) const {
    if (value.IsUndefined()) return {};
    if (value.IsTypedArray()) return Buffer::FromBytes(ToBytes(value));
    const auto span = value.As<Napi::Object>();
    const uint64_t offset = ToWhole(span["offset"]), length = ToWhole(span["length"]);
    if (span.Has("mapping")) return {RegionOf(span["mapping"], offset, length), nullptr, {}, length};
    if (span.Has("file")) return {{}, nullptr, {0, offset}, length, static_cast<int>(ToWhole(span["file"]))};
    const std::shared_ptr<Link> link = plane_.Find(ToWhole(span["link"]));
    if (!link) throw std::invalid_argument("the link is closed");
    return {{}, link, {static_cast<uint32_t>(ToWhole(span["region"])), offset}, length};
  }

  void Run(Info info) {
    const uint64_t id = ToWhole(info[0]);
    const auto work = info[1].As<Napi::Object>();
    const Napi::Value to = work["to"];
    const auto task = std::make_shared<Task>(Task{ToProgram(work["words"], work["peers"]),
                                                  {BufferOf(work["from"]), BufferOf(to)},
                                                  ToWhole(work["owner"]),
                                                  ToWhole(work["key"]),
                                                  ToWhole(work["flow"]),
                                                  plane_.NewQueue(),
                                                  static_cast<uint32_t>(ToWhole(work["window"]))});
    task->program->CheckBuffers({task->buffers[0].length, task->buffers[1].length});
    Reporter& reporter = driver_->reporter;
    const std::string_view stored = to.IsTypedArray() ? task->buffers[1].view() : std::string_view();
    plane_.Start(task, {[&reporter, id](const Fault& fault) { reporter.Report("runFailed", id, fault); },
                        [&reporter, id, stored] {
                          stored.empty() ? reporter.Report("runFenced", id) : reporter.Report("runFenced", id, stored);
                        },
                        [&reporter, id, runs = runs_] {
                          runs->erase(id);
                          reporter.Report("runReleased", id);
                        }});
    runs_->emplace(id, task.get());
  }

  void Stop(Info info) {
    if (const auto run = runs_->find(ToWhole(info[0])); run != runs_->end()) plane_.Stop(run->second);
  }

  napi_value StagedBytes(Info info) { return From(info.Env(), plane_.staged_bytes()); }

  using Runs = std::unordered_map<uint64_t, const Task*>;

  Plane& plane_;
  const Mappings& mappings_;
  // The runs that have not released their staging.
  const std::shared_ptr<Runs> runs_ = std::make_shared<Runs>();
};

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  exports["Plane"] = NativePlane::Define(env);
  return exports;
}

}  // namespace

NODE_API_MODULE(plane, Init)

}  // namespace offramp::binding
