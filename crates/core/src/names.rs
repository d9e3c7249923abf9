//! Reading an enum, an id or a mask by name, from a format that people write.
//!
//! A binary format need not describe itself, so there only the number is read.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, SeqAccess, Visitor};

/// A value that has a name.
#[derive(Debug)]
pub struct Choice {
    /// Its number, or its bits.
    pub number: u64,
    /// Its name in Rust.
    pub name: &'static str,
    /// The expression that gives it, which starts with its name in C.
    pub c_expression: &'static str,
    /// Its `Display` text, if that is another.
    pub text: Option<&'static str>,
}

impl Choice {
    /// Where two choices share a spelling, it belongs to the one that has it earlier here.
    const SPELLINGS: [fn(&Self) -> Option<&'static str>; 3] = [
        |choice| Some(choice.name),
        |choice| choice.c_expression.split(['.', ' ']).next(),
        |choice| choice.text,
    ];
}

/// The named values of one type.
#[derive(Debug, Clone, Copy)]
pub struct Names {
    /// The type's name, for errors.
    pub type_name: &'static str,
    /// Its values.
    pub choices: &'static [Choice],
    /// Whether several may be given at once.
    pub is_mask: bool,
}

impl Names {
    /// Reads a number, or what stands for one.
    pub fn read<'de, N, D>(self, from: D) -> Result<N, D::Error>
    where
        N: Deserialize<'de> + TryFrom<u64>,
        D: Deserializer<'de>,
    {
        if !from.is_human_readable() {
            return N::deserialize(from);
        }
        let number = from.deserialize_any(self)?;
        N::try_from(number).map_err(|_| self.refusal(number))
    }

    /// The keys of a map are strings even when they are numbers.
    fn parse<E: Error>(self, word: &str) -> Result<u64, E> {
        let number = match word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => word.parse(),
        };
        number.or_else(|_| self.find(word))
    }

    fn find<E: Error>(self, word: &str) -> Result<u64, E> {
        for spelling in Choice::SPELLINGS {
            let is_it = |it: &&Choice| spelling(it).is_some_and(|it| letters(it).eq(letters(word)));
            let mut matches = self.choices.iter().filter(is_it);
            let Some(first) = matches.next() else {
                continue;
            };
            return match matches.find(|other| other.number != first.number) {
                None => Ok(first.number),
                Some(other) => Err(E::custom(format_args!(
                    "{word:?} could be the {} {} or {}",
                    self.type_name, first.name, other.name
                ))),
            };
        }
        Err(self.refusal(word))
    }

    fn refusal<E: Error>(self, found: impl fmt::Debug) -> E {
        let (type_name, expected): (_, &dyn serde::de::Expected) = (self.type_name, &self);
        E::custom(format_args!(
            "{found:?} is no {type_name}: expected {expected}"
        ))
    }
}

/// What is left of a name once its case and the way that it joins words are set aside.
fn letters(name: &str) -> impl Iterator<Item = u8> {
    let kept = name.bytes().filter(|byte| !b" _-".contains(byte));
    kept.map(|byte| byte.to_ascii_lowercase())
}

impl<'de> Visitor<'de> for Names {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // There are hundreds of ids.
        const MOST_LISTED: usize = 64;
        let listed = Vec::from_iter(self.choices.iter().take(MOST_LISTED).map(|it| it.name));
        let how_many = if self.is_mask { "any" } else { "one" };
        write!(f, "a number, or {how_many} of {}", listed.join(", "))?;
        match self.choices.len() - listed.len() {
            0 => Ok(()),
            rest => write!(f, " and {rest} more constants of {}", self.type_name),
        }
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<u64, E> {
        Ok(number)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<u64, E> {
        number.try_into().map_err(|_| self.refusal(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<u64, E> {
        if !self.is_mask {
            return self.parse(text.trim());
        }
        let words = text.split(['|', ',']).map(str::trim);
        (words.filter(|word| !word.is_empty()))
            .try_fold(0, |bits, word| Ok(bits | self.parse::<E>(word)?))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<u64, A::Error> {
        if !self.is_mask {
            return Err(A::Error::invalid_type(serde::de::Unexpected::Seq, &self));
        }
        let mut bits = 0;
        while let Some(more) = list.next_element_seed(self)? {
            bits |= more;
        }
        Ok(bits)
    }
}

impl<'de> DeserializeSeed<'de> for Names {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<u64, D::Error> {
        from.deserialize_any(self)
    }
}

#[cfg(test)]
mod tests {
    use serde::de::value::{Error, StrDeserializer};

    use super::*;

    const fn choice(number: u64, name: &'static str, text: &'static str) -> Choice {
        Choice {
            number,
            name,
            c_expression: "C_NAME.0",
            text: Some(text),
        }
    }

    #[test]
    fn a_name_outranks_a_text_and_a_shared_text_is_refused() {
        const NAMES: Names = Names {
            type_name: "Speed",
            choices: &[
                choice(1, "Quick", "fast"),
                choice(2, "Fast", "other"),
                choice(3, "Slow", "other"),
            ],
            is_mask: false,
        };
        let read = |text| NAMES.read::<u32, _>(StrDeserializer::<Error>::new(text));
        assert_eq!(read("fast"), Ok(2));
        assert_eq!(
            read("other").unwrap_err().to_string(),
            r#""other" could be the Speed Fast or Slow"#
        );
    }
}
