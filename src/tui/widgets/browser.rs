//! A list with the selected row's detail beside it, which is what most panes are.

use super::{List, Pager, Row};
use crate::tui::framework::view::Input;
use crate::tui::keys::Nav;

pub struct Browser<T: Row> {
    pub list: List<T>,
    pub detail: Pager,
}

impl<T: Row> Default for Browser<T> {
    fn default() -> Self {
        Self { list: List::default(), detail: Pager::default() }
    }
}

impl<T: Row> Browser<T> {
    pub fn input(&mut self, input: &Input) -> bool {
        self.list.input(input) || self.detail.input(input)
    }

    pub fn navigate(&mut self, nav: Nav) -> bool {
        self.list.navigate(nav) || self.detail.navigate_beside(nav)
    }
}
