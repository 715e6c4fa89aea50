// Usage: speak ENGINE OUT.wav ID..., for an engine of a Piper voice that speaks at 22,050 Hz.
// The ids of phonemes are in the voice's .json file. Build the engine with:
//   tare build voice.onnx -o voice.tare --dim batch_size=1 --dim phonemes=1:100:400 --bound '*=2000'
#include <tare/runtime.h>

#include <cstdint>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace {

// One channel of 32-bit floats.
void write_wav(const std::string& path, const std::vector<std::byte>& samples) {
  constexpr std::uint32_t kRate = 22050;
  const auto bytes = static_cast<std::uint32_t>(samples.size());
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path, std::ios::binary);
  const auto put = [&](auto... numbers) {
    (file.write(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  };
  file << "RIFF";
  put(bytes + 36);
  file << "WAVEfmt ";
  put(16U, std::uint16_t{3}, std::uint16_t{1}, kRate, kRate * 4, std::uint16_t{4}, std::uint16_t{32});
  file << "data";
  put(bytes);
  file.write(reinterpret_cast<const char*>(samples.data()), bytes);
  file.close();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: speak ENGINE OUT.wav ID...");
  std::vector<std::int64_t> ids;
  for (int word = 3; word < argc; ++word) ids.push_back(std::stoll(argv[word]));
  const std::int64_t count = std::ssize(ids);
  const float scales[] = {0.667F, 1.0F, 0.8F};  // noise, length, and the noise of the durations

  tare::Context context = tare::Engine::load(argv[1]).create_context();
  context.set_seed(std::random_device()());
  const std::vector<tare::Tensor> outputs =
      context.run({{"input", tare::DataType::Int64, {1, count}, ids.data()},
                   {"input_lengths", tare::DataType::Int64, {1}, &count},
                   {"scales", tare::DataType::Float32, {3}, scales}});
  write_wav(argv[2], outputs[0].data);  // the model has decided how long it is
  std::cout << "wrote " << outputs[0].shape.back() << " samples\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
