//! Splits a child's bytes into lines of text, in bounded memory.

/// Takes chunks as they arrive. A line past the limit keeps its start, and ends in a marker.
pub struct LineSplitter {
    limit: usize,
    partial: Vec<u8>,
    dropped: usize,
}

impl LineSplitter {
    pub fn new(limit: usize) -> Self {
        Self { limit, partial: Vec::new(), dropped: 0 }
    }

    pub fn push(&mut self, mut chunk: &[u8], mut each: impl FnMut(&str)) {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            if self.partial.is_empty() && end <= self.limit {
                emit(&chunk[..end], &mut each);
            } else {
                self.keep(&chunk[..end]);
                self.finish(&mut each);
            }
            chunk = &chunk[end + 1..];
        }
        self.keep(chunk);
    }

    /// Returns the line that has not ended yet, unless it is past the limit.
    pub fn unfinished(&self) -> &[u8] {
        if self.dropped > 0 { &[] } else { &self.partial }
    }

    /// Gives up a last line that had no newline.
    pub fn finish(&mut self, mut each: impl FnMut(&str)) {
        let mut line = std::mem::take(&mut self.partial);
        match std::mem::take(&mut self.dropped) {
            0 if line.is_empty() => return,
            0 => {}
            dropped => line.extend(format!("…[truncated {dropped} bytes]").bytes()),
        }
        emit(&line, &mut each);
    }

    fn keep(&mut self, bytes: &[u8]) {
        let kept = bytes.len().min(self.limit - self.partial.len());
        self.partial.extend_from_slice(&bytes[..kept]);
        self.dropped += bytes.len() - kept;
    }
}

fn emit(line: &[u8], each: &mut impl FnMut(&str)) {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    // The strict check takes a word at a time, and the lossy one a byte.
    each(&str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seeded;

    fn split(bytes: &[u8], chunk_size: usize, limit: usize) -> Vec<String> {
        let (mut splitter, mut lines) = (LineSplitter::new(limit), Vec::new());
        for chunk in bytes.chunks(chunk_size) {
            splitter.push(chunk, |line| lines.push(line.to_owned()));
        }
        splitter.finish(|line| lines.push(line.to_owned()));
        lines
    }

    #[test]
    fn odd_output_is_kept_as_text() {
        assert_eq!(
            split(b"a\r\n\n\xff\n0123456789\nlast", 3, 8),
            ["a", "", "\u{fffd}", "01234567…[truncated 2 bytes]", "last"]
        );
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn chunking_never_changes_the_lines(text in "[aé\r\n]{0,60}", size in 1..20_usize, limit in 1..12_usize) {
            prop_assert_eq!(split(text.as_bytes(), size, limit), split(text.as_bytes(), 1000, limit));
        }
    }
}
