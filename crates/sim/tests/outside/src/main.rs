//! Prints the highest temperature.

fn main() -> nvml::Result<()> {
    print!("{}", hottest::hottest()?);
    Ok(())
}
