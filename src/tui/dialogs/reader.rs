//! A page that shows one long text, to scroll and search.

use crate::tui::prelude::*;

pub struct Reader {
    title: String,
    body: Box<dyn Fn(&mut Doc)>,
    pager: Pager,
}

impl Reader {
    pub fn new(title: impl Into<String>, body: impl Fn(&mut Doc) + 'static) -> Self {
        Self { title: title.into(), body: Box::new(body), pager: Pager::default() }
    }
}

impl View for Reader {
    type Action = ();

    const NAME: &'static str = "reader";
    const TITLE: &'static str = "Reading";
    const BINDINGS: &'static [Binding<()>] = &[];

    fn act(&mut self, (): (), _: &mut Cx<Self>) {}

    fn input(&mut self, input: &Input, _: &mut Cx<Self>) -> bool {
        self.pager.input(input)
    }

    fn navigate(&mut self, nav: Nav, _: &mut Cx<Self>) -> bool {
        self.pager.navigate(nav)
    }

    fn hints(&self) -> Vec<(Nav, &'static str)> {
        vec![(Nav::Down, "scroll"), (Nav::Filter, "search"), (Nav::Back, "back")]
    }

    fn is_typing(&self) -> bool {
        self.pager.is_typing()
    }

    fn render(&mut self, area: Rect, buf: &mut Buffer, ink: &Ink) {
        let inner = panel(area, buf, ink, &self.title, Focus::Here);
        self.pager.lay_out(inner.width.into(), ink, (), (), &self.body);
        self.pager.show(inner, buf, ink);
    }
}
