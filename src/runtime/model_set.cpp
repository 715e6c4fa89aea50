#include "tare/model_set.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "base/text.h"
#include "runtime/engine_file.h"
#include "runtime/engine_state.h"

namespace tare {
namespace runtime {

struct Model {
  std::string name;
  std::filesystem::path file;
  std::unique_ptr<Context> context;     // null unless it is loaded
  std::optional<std::thread::id> user;  // who has it, or is loading it
};

// Loads and evictions happen outside the lock, so that loaded models keep serving, and one at a time, so that
// the room made for one is not taken by another.
class Models {
 public:
  Models(std::shared_ptr<Pool> pool, LoadOptions options)
      : pool_(std::move(pool)), options_(std::move(options)) {
    if (!pool_) fail(ErrorCode::InvalidArgument, "a model set needs a pool; make one with Pool::create()");
    options_.device = pool_->device();
    options_.allocator = pool_;
  }

  EngineInfo add(std::string name, const std::filesystem::path& file) {
    EngineInfo info = with_checked_engine(file, [&](const format::EngineFile& engine) {
      require_allocator_for(engine.engine(), options_);
      EngineInfo described = describe_if_it_fits(engine);
      open_plugins(described, options_);
      return described;
    });
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(models_, name, &Model::name) > 0) {
      fail(ErrorCode::InvalidArgument, "the set already has a model named '{}'; choose another name", name);
    }
    models_.push_back({std::move(name), std::filesystem::absolute(file)});
    return info;
  }

  void use(std::string_view name, const std::function<void(Context&)>& work) {
    const Turn turn(*this, name);
    if (!turn.model->context) load(*turn.model);
    work(*turn.model->context);
  }

  ModelSet::Status status() const {
    const std::lock_guard lock(mutex_);
    ModelSet::Status status{.loads = loads_, .evictions = evictions_};
    for (const Model& model : models_) {
      if (model.context) status.loaded.push_back(model.name);
    }
    return status;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // This thread's sole use of one model.
  struct Turn {
    Turn(Models& owner, std::string_view name) : set(owner) {
      Lock lock(set.mutex_);
      model = set.find(name);
      set.changed_.wait(lock, [&] { return !model->user && !set.needs_idle_model_; });
      model->user = std::this_thread::get_id();
    }
    Turn(const Turn&) = delete;
    ~Turn() {
      const std::lock_guard lock(set.mutex_);
      model->user.reset();
      set.models_.splice(set.models_.end(), set.models_, model);
      set.changed_.notify_all();
    }

    Models& set;
    std::list<Model>::iterator model;
  };

  std::list<Model>::iterator find(std::string_view name) {
    if (const auto held = std::ranges::find(models_, std::this_thread::get_id(), &Model::user);
        held != models_.end()) {
      fail(ErrorCode::InvalidArgument,
           "using '{}' while using '{}' could wait for ever; use one model at a time", name, held->name);
    }
    if (const auto model = std::ranges::find(models_, name, &Model::name); model != models_.end())
      return model;
    std::vector<std::string> names;
    for (const Model& model : models_) names.push_back(model.name);
    fail(ErrorCode::InvalidArgument, "the set has no model named '{}'; {}", name, suggest(name, names));
  }

  EngineInfo describe_if_it_fits(const format::EngineFile& file) const {
    EngineInfo info = describe(file);
    if (!info.states.empty()) {
      fail(ErrorCode::Unsupported,
           "the engine has states, such as '{}', which evicting it would lose; load it as an Engine, with "
           "the set's pool as its allocator",
           info.states.front().name);
    }
    if (pool_->bytes_for(info) > pool_->capacity()) {
      fail(ErrorCode::OutOfMemory, "the engine needs {}, but the whole pool has {}; make a larger pool",
           size_text(pool_->bytes_for(info)), size_text(pool_->capacity()));
    }
    return info;
  }

  void load(Model& model) {
    with_engine_file(model.file, [&](const format::EngineFile& file) {
      const std::size_t needed = pool_->bytes_for(describe_if_it_fits(file));
      const std::lock_guard one_at_a_time(loading_);
      // With nothing left to evict, the application holds the rest, and the pool says so below.
      while (pool_->free_bytes() < needed && evict_one()) continue;
      auto loaded = std::make_unique<Context>(create_context_with_staging(load_engine(file, options_)));
      const std::lock_guard lock(mutex_);
      model.context = std::move(loaded);
      ++loads_;
    });
  }

  // Waits for a loaded model to be idle, if there is any loaded model.
  bool evict_one() {
    std::unique_ptr<Context> evicted;  // released after the lock
    Lock lock(mutex_);
    if (std::ranges::none_of(models_, [](const Model& model) { return model.context != nullptr; }))
      return false;
    auto idle = models_.end();
    // No turn starts meanwhile, or busy models could keep this thread waiting for ever.
    needs_idle_model_ = true;
    changed_.wait(lock, [&] {
      idle = std::ranges::find_if(models_, [](const Model& model) { return model.context && !model.user; });
      return idle != models_.end();
    });
    needs_idle_model_ = false;
    changed_.notify_all();
    evicted = std::move(idle->context);
    ++evictions_;
    return true;
  }

  std::shared_ptr<Pool> pool_;
  LoadOptions options_;

  std::mutex loading_;  // taken before mutex_
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Model> models_;  // the least recently used first
  bool needs_idle_model_ = false;
  std::uint64_t loads_ = 0, evictions_ = 0;
};

}  // namespace runtime

struct ModelSet::State {
  runtime::Models models;
};

ModelSet::ModelSet(std::shared_ptr<Pool> pool, LoadOptions options)
    : state_(new State{{std::move(pool), std::move(options)}}) {}

ModelSet::~ModelSet() = default;

EngineInfo ModelSet::add(std::string name, const std::filesystem::path& engine_file) {
  return at_api_boundary([&] { return state_->models.add(std::move(name), engine_file); });
}

void ModelSet::use(std::string_view name, const std::function<void(Context&)>& work) {
  state_->models.use(name, work);
}

std::vector<Tensor> ModelSet::run(std::string_view name, const std::vector<TensorView>& inputs) {
  std::vector<Tensor> outputs;
  use(name, [&](Context& context) { outputs = context.run(inputs); });
  return outputs;
}

ModelSet::Status ModelSet::status() const { return state_->models.status(); }

}  // namespace tare
