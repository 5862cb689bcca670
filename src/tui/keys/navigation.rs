//! The movements that every view shares.

use super::{Binding, Command, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nav {
    Down,
    Up,
    Left,
    Right,
    Top,
    Bottom,
    HalfDown,
    HalfUp,
    PageDown,
    PageUp,
    DetailDown,
    DetailUp,
    Filter,
    Next,
    Previous,
    Back,
}

impl Nav {
    pub const NAME: &str = "move";
    pub const BINDINGS: &[Binding<Self>] = &[
        Binding::new("down", "j down", Self::Down, "Move down"),
        Binding::new("up", "k up", Self::Up, "Move up"),
        Binding::new("left", "h left", Self::Left, "Move left"),
        Binding::new("right", "l right", Self::Right, "Move right"),
        Binding::new("top", "g home", Self::Top, "Go to the start"),
        Binding::new("bottom", "G end", Self::Bottom, "Go to the end"),
        Binding::new("half-down", "ctrl-d", Self::HalfDown, "Move half a page down"),
        Binding::new("half-up", "ctrl-u", Self::HalfUp, "Move half a page up"),
        Binding::new("page-down", "pagedown ctrl-f", Self::PageDown, "Move a page down"),
        Binding::new("page-up", "pageup ctrl-b", Self::PageUp, "Move a page up"),
        Binding::new("detail-down", "J", Self::DetailDown, "Scroll the detail down"),
        Binding::new("detail-up", "K", Self::DetailUp, "Scroll the detail up"),
        Binding::new("filter", "/", Self::Filter, "Filter the list, or search the text"),
        Binding::new("next", "n", Self::Next, "Go to the next match of a search"),
        Binding::new("previous", "N", Self::Previous, "Go to the previous match of a search"),
        Binding::new("back", "esc", Self::Back, "Go back one level"),
    ];

    pub fn scope() -> Scope {
        Scope::new(Self::NAME, "Moving about", Self::BINDINGS)
    }

    pub fn command(self) -> Command {
        let binding = Self::BINDINGS.iter().find(|binding| binding.action == self);
        binding.expect("every movement is bound").command(Self::NAME)
    }

    /// Returns how many rows this moves in a window of `height` rows, if it moves up or down.
    pub fn rows(self, height: usize) -> Option<isize> {
        let part = |rows: usize| rows.max(1).cast_signed();
        match self {
            Self::Down => Some(1),
            Self::Up => Some(-1),
            Self::HalfDown => Some(part(height / 2)),
            Self::HalfUp => Some(-part(height / 2)),
            Self::PageDown => Some(part(height.saturating_sub(1))),
            Self::PageUp => Some(-part(height.saturating_sub(1))),
            Self::Bottom => Some(isize::MAX),
            Self::Top => Some(-isize::MAX),
            _ => None,
        }
    }

    /// Returns the movement that this means for the detail beside a list.
    pub fn in_detail(self) -> Option<Self> {
        match self {
            Self::DetailDown => Some(Self::HalfDown),
            Self::DetailUp => Some(Self::HalfUp),
            _ => None,
        }
    }
}
