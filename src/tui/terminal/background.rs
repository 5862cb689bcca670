//! Hears the terminal's background colour among the keys.
//!
//! Waiting for the answer would hold up the first frame and swallow typing where none comes, and
//! an answer that came after a timeout would be read as keys, one of which approves.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// OSC 11. The answer is `ESC ] 11;rgb:RRRR/GGGG/BBBB`, ended by BEL or `ESC \`.
pub const QUESTION: &str = "\x1b]11;?\x07";
const OPENING: &str = "11;rgb";

#[derive(Debug, PartialEq, Eq)]
pub enum Heard {
    /// The user pressed it.
    Key,
    Light,
    Nothing,
}

#[derive(Default)]
pub struct Answer {
    text: Option<String>,
    /// Whether the last key could have begun an answer whose first byte came on its own.
    after_escape: bool,
}

impl Answer {
    pub fn hear(&mut self, key: KeyEvent) -> Heard {
        let modifiers = key.modifiers - KeyModifiers::SHIFT;
        let after_escape = std::mem::replace(&mut self.after_escape, key.code == KeyCode::Esc);
        match (self.text.take(), key.code, modifiers) {
            (None, KeyCode::Char(']'), _) if modifiers == KeyModifiers::ALT || after_escape => {
                self.text = Some(String::new());
                if after_escape { Heard::Key } else { Heard::Nothing }
            }
            (Some(text), KeyCode::Char('g'), KeyModifiers::CONTROL)
            | (Some(text), KeyCode::Char('\\'), KeyModifiers::ALT) => {
                if brightness(&text).is_some_and(|brightness| brightness > 0.5) {
                    Heard::Light
                } else {
                    Heard::Nothing
                }
            }
            (Some(mut text), KeyCode::Char(character), KeyModifiers::NONE) => {
                text.push(character);
                let fits =
                    OPENING.starts_with(&text) || (text.starts_with(OPENING) && text.len() < 32);
                self.text = fits.then_some(text);
                if fits { Heard::Nothing } else { Heard::Key }
            }
            _ => Heard::Key,
        }
    }
}

fn brightness(answer: &str) -> Option<f64> {
    let channels = answer.split_once(':')?.1.split('/').zip([0.299, 0.587, 0.114]);
    let part = |(hex, weight): (&str, f64)| {
        let full = 16f64.powi(hex.len() as i32) - 1.0;
        Some(weight * f64::from(u16::from_str_radix(hex, 16).ok()?) / full)
    };
    channels.map(part).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::keys::Key;

    fn heard(keys: &str) -> Vec<Heard> {
        let mut answer = Answer::default();
        let heard = keys.split(' ').map(|key| answer.hear(key.parse::<Key>().unwrap().into()));
        heard.filter(|heard| *heard != Heard::Nothing).collect()
    }

    #[test]
    fn an_answer_is_never_taken_for_keys() {
        assert_eq!(
            heard("alt-] 1 1 ; r g b : f a / f a / d d ctrl-g a"),
            [Heard::Light, Heard::Key]
        );
        assert_eq!(heard("alt-] 1 1 ; r g b : 1 a / 1 a / 1 d alt-\\"), []);
        assert_eq!(heard("alt-] a ctrl-g"), [Heard::Key, Heard::Key]);
    }
}
