#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ropewalk {

using Tokens = std::vector<int64_t>;

// Vocabulary holds each token's piece: the bytes that it stands for in the middle of a text. It lets programs
// that have no tokenizer measure text, find its words and show it.
class Vocabulary {
 public:
  // Makes the vocabulary of the tokenizer `bytes`, in which each token is one byte.
  Vocabulary();
  // Reads what the helper writes: for each id, a size in four little-endian bytes and then the piece.
  explicit Vocabulary(std::string_view file);

  // Returns the bytes of `token`. They are empty for an id that the tokenizer lacks, as in the padding of a
  // model's embedding.
  std::string_view piece(int64_t token) const {
    return token < std::ssize(pieces_) ? std::string_view(pieces_[token]) : "";
  }
  // Joins the pieces of `tokens`. Bytes that aren't UTF-8 become U+FFFD, and an id with no piece shows as
  // <id>.
  std::string text_of(std::span<const int64_t> tokens) const;
  // Says whether a space that begins a word stands between the tokens `before` and `after`. Tokenizers never
  // merge across such a place, so text can be cut or inserted there and keep its tokens.
  bool is_between_words(int64_t before, int64_t after) const;

 private:
  std::vector<std::string> pieces_;
};

}  // namespace ropewalk
