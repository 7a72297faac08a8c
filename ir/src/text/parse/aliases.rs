//! Names for attributes and types.

use std::rc::Rc;

use super::Parser;
use super::attrs::Parsed;
use super::scanner::Result;

/// `#name = attribute` or `!name = type`. It may follow its uses.
pub(super) struct Alias {
    /// The offset of what it stands for.
    start: usize,
    /// What it stands for, and the offset after that.
    parsed: Option<(Rc<Parsed>, usize)>,
}

impl Parser<'_> {
    pub(super) fn read_aliases(&mut self) -> Result<()> {
        let (mut braces, mut definitions) = (0usize, Vec::new());
        while let Some(first) = self.s.rest().bytes().next() {
            let start = self.s.offset;
            let sigil = if first == b'#' { "#" } else { "!" };
            if braces == 0
                && self.s.peek(sigil)
                && let Some(name) = Some(self.s.sigil_name(sigil, "a name")?).filter(|_| self.s.eat("="))
            {
                if self.aliases.insert((sigil, name), Alias { start: self.s.offset, parsed: None }).is_some()
                {
                    return self.s.error_at(start, format_args!("`{sigil}{name}` is defined twice"));
                }
                self.check_count(self.aliases.len(), "aliases")?;
                definitions.push((sigil, start));
                continue;
            }
            braces = (braces + usize::from(first == b'{')).saturating_sub(usize::from(first == b'}'));
            self.s.offset = start;
            self.s.skip_token();
        }
        // In this order each finds those before it parsed, so a long chain of them does not nest.
        for (sigil, start) in definitions {
            self.s.offset = start;
            self.alias(sigil)?;
        }
        self.s.offset = 0;
        Ok(())
    }

    /// Reads the name of an alias; gives what it stands for, and where its definition ends.
    pub(super) fn alias(&mut self, sigil: &'static str) -> Result<(Rc<Parsed>, usize)> {
        let start = self.s.mark();
        let key = (sigil, self.s.sigil_name(sigil, "an alias")?);
        let definition = match self.aliases.get(&key) {
            Some(Alias { parsed: Some(parsed), .. }) => return Ok(parsed.clone()),
            Some(alias) => alias.start,
            None => return self.s.error_at(start, format_args!("`{sigil}{}` is not defined", key.1)),
        };
        let resume = std::mem::replace(&mut self.s.offset, definition);
        let parsed = (self.attribute()?, std::mem::replace(&mut self.s.offset, resume));
        self.aliases.insert(key, Alias { start: definition, parsed: Some(parsed.clone()) });
        Ok(parsed)
    }
}
