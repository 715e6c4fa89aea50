#include "tuner/cache_json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "tuner/cache_version1.h"

namespace tare::tuner {
namespace {

using Json = nlohmann::json;  // it sorts keys

constexpr const char* kFormat = "tare timing cache";
constexpr int kVersion = 2;

[[noreturn]] void fail_as_damaged(std::string_view why) {
  fail(ErrorCode::DamagedFile, "the timing cache is damaged: {}; mend it, or delete it and tune again", why);
}

[[noreturn]] void fail_as_foreign(std::string_view why) {
  fail(ErrorCode::DamagedFile, "this is not a timing cache of Tare's: {}; give another file's name", why);
}

void refuse_other_kinds(std::string_view text) {
  if (text.starts_with("\xFF\xFE{") || text.starts_with(std::string_view("\xFE\xFF\0{", 4)))
    fail(ErrorCode::DamagedFile, "the timing cache has been saved as UTF-16; save it as UTF-8");
  if (text.starts_with("{")) return;
  if (text.find('\0') == std::string_view::npos) fail_as_foreign("it is not a JSON object");
  if (text.find_first_not_of('\0') == std::string_view::npos) fail_as_damaged("it holds only zeros");
  // TensorRT does not document its format, so there is no mark to look for.
  fail(
      ErrorCode::TensorRtPlan,
      "this is a binary file, such as a TensorRT timing cache, and Tare's timing caches are JSON. TensorRT's "
      "timings are of its own kernels, so they cannot be used; give another file's name");
}

Json parse_json(std::string_view text) {
  // Writing JSON out recurses.
  const auto bound_depth = [](int depth, Json::parse_event_t, const Json&) {
    if (depth > 32) fail_as_damaged("it is nested too deeply");
    return true;
  };
  try {
    return Json::parse(text, bound_depth);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail_as_damaged(message.substr(message.find("] ") + 2, 200));
  }
}

// From version 1.
void upgrade_entry(const std::string& layer, Json& fields) {
  if (was_planned_for_any_card(layer, fields["tactic"].get<std::string>())) fields["any_card"] = true;
  for (const char* key : {"tactic", "untuned_tactic"}) {
    if (fields.contains(key) && fields[key].is_string())
      fields[key] = upgraded_tactic(fields[key].get<std::string>());
  }
}

std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

TimingCache::State::Entries parse_entries(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos) return {};
  refuse_other_kinds(text.substr(start));
  if (text.find('\0') != std::string_view::npos) fail_as_damaged("it holds a zero byte");
  Json json = parse_json(text);
  if (json["format"] != kFormat) fail_as_foreign(fmt::format(R"(its "format" is not "{}")", kFormat));
  const Json& version = json["version"];
  if (!version.is_number_unsigned() || version == 0) fail_as_damaged(R"(it has no valid "version")");
  if (version > kVersion) {
    fail(ErrorCode::NewerFormat,
         "the timing cache has version {}, and Tare " TARE_VERSION
         " reads up to {}; upgrade Tare, or give another file's name",
         dump(version), kVersion);
  }
  if (!json["layers"].is_object()) fail_as_damaged(R"(it has no "layers")");
  TimingCache::State::Entries entries;
  for (auto& [layer, fields] : json["layers"].get_ref<Json::object_t&>()) {
    if (!fields.contains("tactic") || !fields["tactic"].is_string())
      fail_as_damaged(fmt::format(R"(the layer "{}" has no "tactic")", layer));
    if (version == 1) upgrade_entry(layer, fields);
    entries[layer] = {.tactic = fields["tactic"].get<std::string>(),
                      .json = dump(fields),
                      .is_for_any_card = fields.contains("any_card") && fields["any_card"] == true};
  }
  return entries;
}

std::string to_json(const TimingCache::State::Entries& entries) {
  Json layers = Json::object();
  for (const auto& [layer, entry] : entries) layers[layer] = parse_json(entry.json);
  return dump({{"format", kFormat}, {"version", kVersion}, {"layers", layers}}, 2) + "\n";
}

std::string to_json(const TunedLayer& tuned) {
  const auto rounded = [](double microseconds) { return std::round(microseconds * 100) / 100; };
  Json json{{"tactic", tuned.tactic},
            {"microseconds", rounded(tuned.microseconds)},
            {"untuned_tactic", tuned.untuned_tactic},
            {"gpu", tuned.gpu}};
  if (tuned.untuned_microseconds) json["untuned_microseconds"] = rounded(*tuned.untuned_microseconds);
  return dump(json);
}

}  // namespace tare::tuner
