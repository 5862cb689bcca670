//! One key press, as `keys.toml` and the screen write it.

use std::fmt;
use std::str::FromStr;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// Shift is part of the character, so `D` and `shift-d` are one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    code: KeyCode,
    modifiers: KeyModifiers,
}

impl Key {
    /// Returns whether a focused text field would type it.
    pub fn is_printable(self) -> bool {
        matches!(self.code, KeyCode::Char(_)) && self.modifiers.is_empty()
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        let unshifted = event.modifiers - KeyModifiers::SHIFT;
        let (code, modifiers) = match event.code {
            KeyCode::Tab if unshifted != event.modifiers => (KeyCode::BackTab, unshifted),
            KeyCode::Char(_) | KeyCode::BackTab => (event.code, unshifted),
            code => (code, event.modifiers),
        };
        Self { code, modifiers }
    }
}

impl From<Key> for KeyEvent {
    fn from(key: Key) -> Self {
        Self::new(key.code, key.modifiers)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // crokey folds case, and knows only ASCII.
        if let Ok(character) = text.parse::<char>() {
            return Ok(Self { code: KeyCode::Char(character), modifiers: KeyModifiers::NONE });
        }
        match crokey::parse(text) {
            Ok(key) if key.is_ansi_compatible() => {
                Ok(KeyEvent::new(*key.codes.first(), key.modifiers).into())
            }
            _ => Err(format!("`{text}` is not a key")),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefixes = [
            (KeyModifiers::CONTROL, "ctrl-"),
            (KeyModifiers::ALT, "alt-"),
            (KeyModifiers::SUPER, "cmd-"),
            (KeyModifiers::SHIFT, "shift-"),
        ];
        for (_, prefix) in prefixes.iter().filter(|(held, _)| self.modifiers.contains(*held)) {
            f.write_str(prefix)?;
        }
        match self.code {
            KeyCode::Char(' ') => f.write_str("space"),
            KeyCode::Char(character) => write!(f, "{character}"),
            KeyCode::BackTab => f.write_str("shift-tab"),
            KeyCode::F(number) => write!(f, "f{number}"),
            code => f.write_str(&format!("{code:?}").to_lowercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_written_as_they_are_read() {
        for text in
            ["a", "A", "é", "-", "space", "ctrl-d", "alt-enter", "shift-tab", "pageup", "f5"]
        {
            assert_eq!(text.parse::<Key>().unwrap().to_string(), text);
        }
        assert_eq!("Shift-D".parse::<Key>(), "D".parse());
        assert_eq!("a-b".parse::<Key>(), Err("`a-b` is not a key".into()));
    }
}
