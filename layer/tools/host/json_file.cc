#include "layer/tools/host/json_file.h"

#include <stdexcept>
#include <vector>

#include "layer/platform/os/process.h"

namespace clguard::tools {
namespace {

// Copying a value recurses, and finding a key takes linear time.
class ShapeLimits : public nlohmann::json_sax<nlohmann::ordered_json> {
 public:
  bool start_object(std::size_t) override { return Open(); }
  bool start_array(std::size_t) override { return Open(); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(string_t&) override {
    if (++keys_.back() <= 256) return true;
    throw std::runtime_error("an object in it has more than 256 keys");
  }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool parse_error(std::size_t, const std::string&,
                   const nlohmann::json::exception& error) override {
    throw std::runtime_error(error.what());
  }

 private:
  bool Open() {
    keys_.push_back(0);
    if (keys_.size() <= 32) return true;
    throw std::runtime_error("it is nested more than 32 deep");
  }
  bool Close() {
    keys_.pop_back();
    return true;
  }

  std::vector<int> keys_;  // So far, of each value that is open.
};

}  // namespace

nlohmann::ordered_json ParseJson(const std::string& text) {
  ShapeLimits limits;
  nlohmann::ordered_json::sax_parse(text, &limits);
  return nlohmann::ordered_json::parse(text);
}

std::string ReadTextFile(const std::string& path, std::size_t most_mib) {
  std::string text;
  const std::error_code error = platform::ReadFile(path, text, most_mib << 20);
  if (!error) return text;
  throw std::runtime_error(error == std::errc::file_too_large
                               ? "it is larger than " +
                                     std::to_string(most_mib) + " MiB"
                               : error.message());
}

void WriteTextFile(const std::string& path, const std::string& text) {
  if (const std::error_code error = platform::WriteWholeFile(path, text)) {
    throw std::runtime_error("cannot write " + path + ": " + error.message());
  }
}

nlohmann::ordered_json ReadJsonFile(const std::string& path,
                                    std::size_t most_mib) {
  return ParseJson(ReadTextFile(path, most_mib));
}

}  // namespace clguard::tools
